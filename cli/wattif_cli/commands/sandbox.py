"""`wattif sandbox`: runs a local control plane with wattif installed."""

from pathlib import Path
from typing import Annotated

import typer

from wattif_cli import options
from wattif_cli.logs import set_up_logs


def command(
    folder: Annotated[
        Path,
        typer.Option("--dir", metavar="DIR", help="Where to write the logs and, once ready, `kubeconfig`."),
    ],
    config: options.ConfigFile = None,
    cluster: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Nodes, NodeGroups, queues and pods to start with. Repeats."),
    ] = None,
    values: Annotated[
        list[Path] | None, typer.Option("--values", "-f", metavar="FILE", help="A Helm values file. Repeats.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="One of the chart's values, as in Helm. Repeats."),
    ] = None,
    plugin: options.PluginFiles = None,
    skip_unknown_plugins: options.SkipUnknownPlugins = False,
) -> None:
    """Run a real control plane with wattif installed, and no Docker, until Ctrl-C."""
    from wattif_sandbox.session import SandboxSettings, run_sandbox

    set_up_logs()
    run_sandbox(
        SandboxSettings(
            folder=folder,
            config=config,
            plugins=plugin or (),
            skip_unknown_plugins=skip_unknown_plugins,
            cluster_files=cluster or (),
            values_files=values or (),
            set_values=settings or (),
        )
    )
