"""Flattens JSON and YAML documents into paths, such as `.nodes[].name`."""

import json

_TYPE_NAMES = {bool: "a boolean", int: "a number", float: "a number", str: "a string"}


def leaves(document, path=""):
    """Each path with its value. Positions in lists are left out, so that a later release may insert items."""
    if isinstance(document, dict) and document:
        for key, value in document.items():
            yield from leaves(value, f"{path}.{key}")
    elif isinstance(document, list) and document:
        for item in document:
            yield from leaves(item, f"{path}[]")
    else:
        yield path, document


def values(name, document):
    for path, value in leaves(document):
        yield f"{name} {path} = {json.dumps(value)}"


def fields(name, document, path=""):
    """A field that is null or empty promises only that it is there."""
    if isinstance(document, dict):
        for key, value in document.items():
            if " " not in key:  # A key that is a sentence may be reworded.
                yield f"{name} has {path}.{key}"
                yield from fields(name, value, f"{path}.{key}")
    elif isinstance(document, list):
        for item in document:
            yield from fields(name, item, f"{path}[]")
    elif document is not None:
        yield f"{name} {path} is {_TYPE_NAMES[type(document)]}"
