"""Decodes JSON: one value, JSON Lines, or values one after another as `kubectl` and `jq` print them.

msgspec and `json` decode. Only the check on nesting is ours, because neither takes a limit.
"""

import json
import re
from typing import Any

import msgspec
import numpy as np

from wattif.errors import InputError
from wattif.reading import limits

_ALL_BUT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_SPACE = re.compile(r"\s*")


class JsonSyntaxError(InputError):
    """The text isn't JSON, though it may still be YAML."""


def parse_json(text: str, name: str) -> list[tuple[Any, str]]:
    """Each value in `text`, with the place to name in messages."""
    data = text.encode()
    if _nesting(data) > limits.MAX_NESTING:
        raise InputError(f"{name}: nesting is deeper than the limit of {limits.MAX_NESTING} levels")
    try:
        return [(msgspec.json.decode(data), name)]
    except msgspec.DecodeError:
        return _one_by_one(text, name)


def _nesting(data: bytes) -> int:
    """The greatest depth of brackets outside strings, found without a Python loop over the bytes."""
    structure = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _ALL_BUT_STRUCTURE)
    brackets = b"".join(structure.replace(b'""', b"").split(b'"')[::2])
    return int(np.frombuffer(brackets.translate(_STEPS), np.int8).cumsum(dtype=np.int32).max(initial=0))


def _one_by_one(text: str, name: str) -> list[tuple[Any, str]]:
    """The standard library's decoder is slower, but can stop after a value and knows lines."""
    decoder = json.JSONDecoder(parse_constant=str)
    values = []
    line, counted_to, end = 1, 0, 0
    while (start := _skip_space(text, end)) < len(text):
        line += text.count("\n", counted_to, start)
        counted_to = start
        try:
            value, end = decoder.raw_decode(text, start)
            msgspec.json.encode(value)  # Refuses half a surrogate pair, which could never be printed.
        except json.JSONDecodeError as error:
            raise JsonSyntaxError(
                f"{name}:{error.lineno}:{error.colno}: not valid JSON: {error.msg}"
            ) from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"{name}:{line}: not valid JSON: {error}") from None
        values.append((value, f"{name}:{line}"))
    return values


def _skip_space(text: str, position: int) -> int:
    match = _SPACE.match(text, position)
    return match.end() if match else position
