"""Reads the objects in a YAML or JSON file, each with its place in the file for messages.

It is ours because it follows `kubectl`: a file may hold several objects, and a `List` stands for its items.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from wattif.errors import InputError
from wattif.reading.json_values import JsonSyntaxError, parse_json
from wattif.reading.text import read_text
from wattif.reading.yaml_values import parse_yaml

# A file that opens with a bracket may be YAML in flow style. A large one is broken JSON.
_LARGEST_FLOW_YAML = 2**22


class Located(NamedTuple):
    value: dict[str, Any]
    where: str
    """The file, and the line or list index, to start a message with."""


def read_objects(path: Path) -> Iterator[Located]:
    """Every object in a file, with the items of lists in place of the lists."""
    return parse_objects(read_text(path), str(path))


def parse_objects(text: str, name: str) -> Iterator[Located]:
    """As `read_objects`, for text that is at hand. `name` stands for the file in messages."""
    for value, where, lines in _documents(text, name):
        yield from _flatten(value, where, name, lines)


def _documents(text: str, name: str) -> Iterator[tuple[Any, str, dict[int, int]]]:
    if not text[:4096].lstrip().startswith(("{", "[")):
        return ((value, name, lines) for value, lines in parse_yaml(text, name))
    try:
        return ((value, where, {}) for value, where in parse_json(text, name))
    except JsonSyntaxError as not_json:
        if len(text) > _LARGEST_FLOW_YAML:
            raise
        try:
            return iter([(value, name, lines) for value, lines in parse_yaml(text, name)])
        except InputError:
            if text.lstrip("{[ \t\n").startswith('"'):
                raise not_json from None
            raise


def _flatten(value: Any, where: str, name: str, lines: dict[int, int]) -> Iterator[Located]:
    if value is None:
        return
    if id(value) in lines:
        where = f"{name}:{lines[id(value)]}"
    if isinstance(value, list):
        items, inherited = value, {}
    elif not isinstance(value, dict):
        raise InputError(f"{where}: expected an object with keys, but found {str(value)[:40]!r}")
    elif _is_list(value):
        items, inherited = value["items"] or [], _item_type(value)
    else:
        yield Located(value, where)
        return
    for index, item in enumerate(items):
        place = f"{name}:{lines[id(item)]}" if id(item) in lines else f"{where}: items[{index}]"
        if inherited and isinstance(item, dict) and not item.get("kind"):
            item = item | inherited
        yield from _flatten(item, place, name, lines)


def _is_list(value: dict[str, Any]) -> bool:
    metadata = value.get("metadata")
    named = isinstance(metadata, dict) and metadata.get("name")
    return isinstance(value.get("items", 0), list | None) and not named


def _item_type(value: dict[str, Any]) -> dict[str, Any]:
    """The API server leaves kind and version out of the items of a typed list, such as a NodeList."""
    kind = str(value.get("kind", "")).rpartition("List")[0]
    return {"kind": kind, "apiVersion": value.get("apiVersion", "v1")} if kind else {}
