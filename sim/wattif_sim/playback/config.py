"""The config of a replay: the user's, or else the one that the recorded cluster had."""

from collections.abc import Iterable
from pathlib import Path

from wattif.config import Config, load_config, parse_config
from wattif.errors import InputError
from wattif_sim.core.recording import InstalledConfig
from wattif_sim.core.scenario import Scenario
from wattif_sim.recordings.format import remote_entries


def config_for(
    scenario: Scenario,
    path: Path | None,
    plugin_files: Iterable[Path] | None = (),
    skip_unknown: bool = False,
    kube_version: str | None = None,
) -> Config:
    """`load_config`, with a recording's config and Kubernetes version where the user names none."""
    recording = scenario.recording
    installed = recording.config if recording else None
    kube_version = kube_version or (recording.kube_version if recording else None)
    if path is not None:
        return load_config(path, plugin_files, skip_unknown, kube_version)
    return parse_installed(installed, plugin_files, skip_unknown, kube_version)


def parse_installed(
    installed: InstalledConfig | None,
    plugin_files: Iterable[Path] | None,
    skip_unknown: bool,
    kube_version: str | None,
) -> Config:
    """The default config where the recording has none."""
    if installed is None or installed.document is None:
        return load_config(None, plugin_files, skip_unknown, kube_version)
    if remote := next(remote_entries(installed.document), None):
        raise InputError(
            f"{installed.where}: the recorded config has the plugin {remote['name']}, and a replay calls no "
            "address on a recording's word; give the config with --config"
        )
    try:
        return parse_config(installed.document, plugin_files, skip_unknown, kube_version, installed.where)
    except InputError as error:
        advice = "This is the config in the recording; --config replaces it."
        if names := ", ".join(installed.plugin_files):
            advice += f" A recording holds no code. The cluster's plugin files were: {names}."
        raise InputError(f"{error}\n{advice}") from None
