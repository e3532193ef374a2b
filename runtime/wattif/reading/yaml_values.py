"""Builds plain values from the events of libyaml's parser, reading scalars as Kubernetes does.

This step is ours because PyYAML's loaders refuse an anchor that is defined twice, and take five times the
memory and up to twice the time. They would also need nearly all of this code as overrides: they have no
limit on nesting or on aliases, drop a repeated key silently, and read `22:00` as 1320 and a timestamp as a
`datetime`, where Kubernetes keeps the text.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import yaml

from wattif.errors import InputError
from wattif.reading import limits

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_WORDS: dict[str, bool | None] = {
    spelling: value
    for value, words in ((True, "true yes on"), (False, "false no off"), (None, "null ~"))
    for word in words.split()
    for spelling in (word, word.upper(), word.title())
} | {"": None}
_INTEGER = re.compile(r"[-+]?(?:0|[1-9][0-9_]{0,40}|0x[0-9a-fA-F]{1,16}|0o?(?P<octal>[0-7]{1,22}))")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]{1,2})?")
_PASTED_SPACES = re.compile(r"(?m)(?:^[ -]*|:)\xa0[\xa0 ]*")
_LINES_KEPT_TO_DEPTH = 2


def parse_yaml(text: str, name: str) -> Iterator[tuple[Any, dict[int, int]]]:
    """Each document's value, and the line on which each of its outer mappings and lists starts, by `id`.

    A value under a local tag, `!Tag value`, becomes `{"Tag": value}`.
    """
    if "\xa0" in text:  # Text pasted from a web page is indented with no-break spaces.
        text = _PASTED_SPACES.sub(lambda match: match[0].replace("\xa0", " "), text)
    try:
        yield from _ValueBuilder(text, name).documents()
    except yaml.MarkedYAMLError as error:
        raise InputError(_syntax_message(error, text, name)) from None
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n") + 1
        raise InputError(f"{name}:{line}: not valid YAML: {error.reason}") from None
    except UnicodeError:
        raise InputError(f"{name}: not valid YAML: an escape stands for no character") from None


def _syntax_message(error: yaml.MarkedYAMLError, text: str, name: str) -> str:
    mark = error.problem_mark
    line, column = (mark.line, mark.column) if mark else (0, 0)
    cause = " ".join(filter(None, (error.problem, error.context)))
    if any(re.match(" *\t", each) for each in text.split("\n", line + 1)[line : line + 1]):
        cause = "the line is indented with a tab, and YAML allows only spaces"
    return f"{name}:{line + 1}:{column + 1}: not valid YAML: {cause}"


@lru_cache(maxsize=2**14)
def _plain_scalar(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if len(text) > 64:
        return text
    if match := _INTEGER.fullmatch(text):
        return int(text.replace("_", ""), 8 if match["octal"] else 0)
    return float(text) if _FLOAT.fullmatch(text) else text


class _ValueBuilder:
    def __init__(self, text: str, name: str) -> None:
        self._next: Any = _LOADER(text).get_event
        self._name = name
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        """For each anchor: its value, how many values that holds, and how deep it goes."""
        self._lines: dict[int, int] = {}
        self._values = self._aliased_values = self._deepest = 0

    def documents(self) -> Iterator[tuple[Any, dict[int, int]]]:
        while (event := self._next()) is not None:
            if type(event) is yaml.DocumentStartEvent:
                self._anchors, self._lines = {}, {}
                yield self._value(self._next(), 0), self._lines

    def _value(self, event: Any, depth: int) -> Any:
        if type(event) is yaml.AliasEvent:
            return self._alias(event, depth)
        if event.anchor is None:
            return self._node(event, depth)
        values_before, deepest_before, self._deepest = self._values, self._deepest, depth
        value = self._node(event, depth)
        self._anchors[event.anchor] = value, self._values - values_before, self._deepest - depth
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _node(self, event: Any, depth: int) -> Any:
        self._values += 1
        tag = event.tag
        if type(event) is yaml.ScalarEvent:
            typed = event.implicit[0] or (tag and tag.endswith((":int", ":float", ":bool", ":null")))
            value = _plain_scalar(event.value) if typed else event.value
        else:
            if depth >= self._deepest:
                self._reach(event, depth + 1)
            is_mapping = type(event) is yaml.MappingStartEvent
            value = self._mapping(depth + 1) if is_mapping else self._sequence(depth + 1)
            if depth <= _LINES_KEPT_TO_DEPTH:
                self._lines[id(value)] = event.start_mark.line + 1
        return {tag[1:]: value} if tag and tag[0] == "!" and tag != "!" else value

    def _sequence(self, depth: int) -> list[Any]:
        items = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            items.append(self._value(event, depth))
        return items

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            if type(event) is not yaml.ScalarEvent:
                raise self._error(event, "a key must be text; is this a template that wasn't rendered?")
            key, value = event.value, self._value(self._next(), depth)
            if key in mapping:
                raise self._error(event, f"the key {key!r} is repeated; is a `---` between objects missing?")
            if key == "<<" and event.implicit[0]:
                for other in value if isinstance(value, list) else [value]:
                    if not isinstance(other, dict):
                        raise self._error(event, "`<<` merges mappings only")
                    merged = other | merged
            else:
                mapping[key] = value
        return merged | mapping if merged else mapping

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise self._error(event, f"the alias *{event.anchor} follows no finished anchor of that name")
        value, size, height = self._anchors[event.anchor]
        self._values += size
        self._aliased_values += size
        if self._aliased_values > limits.MAX_ALIASED_VALUES:
            raise self._error(event, f"aliases expand past the limit of {limits.MAX_ALIASED_VALUES:,} values")
        self._reach(event, depth + height)
        return value

    def _reach(self, event: Any, depth: int) -> None:
        if depth > limits.MAX_NESTING:
            raise self._error(event, f"nesting is deeper than the limit of {limits.MAX_NESTING} levels")
        self._deepest = max(self._deepest, depth)

    def _error(self, event: Any, cause: str) -> InputError:
        return InputError(f"{self._name}:{event.start_mark.line + 1}: {cause}")
