"""The CustomResourceDefinitions of the chart: their names, fields, defaults and limits."""

import json

import yaml

from tests.compatibility.surface.documents import values

_LIMITS = (
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "minLength",
    "maxLength",
    "maxItems",
    "pattern",
    "format",
)


def crd_fields(root, _inputs):
    for path in (root / "charts" / "wattif" / "crds").glob("*.yaml"):
        spec = yaml.safe_load(path.read_text())["spec"]
        kind = spec["names"]["kind"]
        yield from values(kind, {key: spec[key] for key in ("group", "scope", "names")})
        for version in (each for each in spec["versions"] if each["served"]):
            name = f"{kind} {version['name']}"
            yield from (f"{name} has the subresource {each}" for each in version.get("subresources", ()))
            for column in version.get("additionalPrinterColumns", ()):
                yield f"{name} prints {column['jsonPath']} as {column['name']}"
            yield from _schema(f"{name} ", version["schema"]["openAPIV3Schema"])


def _schema(path, schema):
    """The limits are in the field's own line, because a new limit could refuse an object that is stored."""
    kind = (
        "an integer or a string"
        if schema.get("x-kubernetes-int-or-string")
        else schema.get("type", "anything")
    )
    limits = [
        f"{key} {json.dumps(schema[key])}" for key in ("default", "required", *_LIMITS) if key in schema
    ]
    yield ", ".join([f"{path.strip()}: {kind}", *limits])
    yield from (f"{path} may be {choice}" for choice in schema.get("enum", ()))
    for name, field in schema.get("properties", {}).items():
        yield from _schema(f"{path}.{name}", field)
    for key, suffix in (("items", "[]"), ("additionalProperties", ".*")):
        if isinstance(schema.get(key), dict):
            yield from _schema(path + suffix, schema[key])
