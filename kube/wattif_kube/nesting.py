"""Decodes JSON that is nested more deeply than Python's recursion limit allows.

The API server accepts 10,000 levels, and any pod's owner can put that many in its `managedFields`. Without
this, one such pod would break every list of pods.
"""

import re
from typing import TypeVar

import msgspec

T = TypeVar("T")

KEPT_LEVELS = 64
_STRING_OR_BRACKET = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"|(?P<opens>[\[{])|(?P<closes>[\]}])')


def decode(decoder: "msgspec.json.Decoder[T]", text: bytes | msgspec.Raw) -> T:
    try:
        return decoder.decode(text)
    except RecursionError:
        return decoder.decode(_pruned(bytes(text)))


def _pruned(text: bytes) -> bytes:
    """Empties the objects and arrays below `KEPT_LEVELS`, where nothing that we read lies."""
    kept, start, depth = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(text):
        if token.lastgroup == "opens":
            depth += 1
            if depth == KEPT_LEVELS:
                kept.append(text[start : token.end()])
        elif token.lastgroup == "closes":
            if depth == KEPT_LEVELS:
                start = token.start()
            depth -= 1
    return b"".join([*kept, text[start:]])
