"""Plugin files as the chart takes them."""

from collections.abc import Sequence
from pathlib import Path

from wattif.errors import InputError
from wattif.reading.text import read_text


def plugin_values(plugins: Sequence[Path], skip_unknown: bool) -> dict[str, object]:
    sources = {path.name: read_text(path) for path in plugins}
    if len(sources) < len({path.resolve() for path in plugins}):
        raise InputError("--plugin: two files have the same name, and the chart keeps them in one folder")
    values = {"plugins": sources, "skipUnknownPlugins": skip_unknown}
    return {key: value for key, value in values.items() if value}
