"""Turns a user's scheduler config and plugin files into values for wattif's Helm chart.

The sandbox installs the chart with them. `wattif sweep` writes the same values for a real cluster.
"""

import json
from collections.abc import Sequence
from pathlib import Path

from wattif.config import load_config
from wattif.errors import InputError
from wattif.reading.text import read_text


def plugin_values(plugins: Sequence[Path], skip_unknown: bool) -> dict[str, object]:
    sources = {path.name: read_text(path) for path in plugins}
    if len(sources) < len({path.resolve() for path in plugins}):
        raise InputError("--plugin: two files have the same name, and the chart keeps them in one folder")
    values = {"plugins": sources, "skipUnknownPlugins": skip_unknown}
    return {key: value for key, value in values.items() if value}


def policy_values(config: Path | None, plugins: Sequence[Path], skip_unknown: bool) -> dict[str, object]:
    """Loads the config, so that a mistake in it is reported here and not by a crashing pod."""
    values = plugin_values(plugins, skip_unknown)
    if config is not None:
        values["config"] = json.dumps(load_config(config, plugins, skip_unknown).document, indent=2)
    return values
