"""`wattif sandbox`."""

import json
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from wattif_cli import options
from wattif_cli.logs import set_up_logs


def command(
    folder: Annotated[
        Path, typer.Option("--dir", metavar="DIR", help="Gets the logs, and `kubeconfig` once all is ready.")
    ],
    config: options.ConfigFile = None,
    cluster: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Nodes, NodeGroups, queues and pods to start with. Repeats."),
    ] = None,
    values: Annotated[
        list[Path] | None, typer.Option("--values", "-f", metavar="FILE", help="The chart's values. Repeats.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="One of the chart's values, as in Helm. Repeats."),
    ] = None,
    plugin: options.PluginFiles = None,
    skip_unknown_plugins: options.SkipUnknownPlugins = False,
) -> None:
    """Run a real control plane with wattif installed, and no Docker, until Ctrl-C."""
    from wattif_sandbox.cluster_files import read_cluster
    from wattif_sandbox.session import run_sandbox

    set_up_logs()
    own = _policy_values(config, plugin or [], skip_unknown_plugins)
    objects = read_cluster(cluster or [])
    with tempfile.TemporaryDirectory(prefix="wattif-") as scratch:
        flags = [f"--set={setting}" for setting in settings or ()]
        for number, document in enumerate([*_read_values(values or []), own]):
            path = Path(scratch) / f"values-{number}.json"
            path.write_text(json.dumps(document, ensure_ascii=False), encoding="utf-8")
            flags.append(f"--values={path}")
        run_sandbox(folder.absolute(), flags, objects)


def _read_values(paths: list[Path]) -> list[dict[str, object]]:
    from wattif.reading.documents import read_objects

    return [document for path in paths for document, _ in read_objects(path)]


def _policy_values(config: Path | None, plugins: list[Path], skip_unknown: bool) -> dict[str, object]:
    """The config and plugins as the chart takes them, checked before anything starts."""
    from wattif.config import load_config
    from wattif_cli.chart_values import plugin_values

    values = plugin_values(plugins, skip_unknown)
    if config is not None:
        values["config"] = json.dumps(load_config(config, plugins, skip_unknown).document, indent=2)
    return values
