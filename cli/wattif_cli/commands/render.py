"""`wattif render`: writes the config for a stock kube-scheduler."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
import yaml

from wattif.config import load_config
from wattif.errors import InputError
from wattif_cli import options
from wattif_extender.render import Deployment, render
from wattif_extender.scores import ScoreRange


class Syntax(StrEnum):
    YAML = "yaml"
    JSON = "json"


def command(
    extender_url: Annotated[
        str, typer.Option(metavar="URL", help="Where kube-scheduler reaches the extender.")
    ],
    config: options.ConfigFile = None,
    gangs: Annotated[
        bool, typer.Option("--gangs", help="Add the preempt and bind verbs, which gang scheduling needs.")
    ] = False,
    score_range: Annotated[
        ScoreRange,
        typer.Option(help="Must match `wattif extender`. `standard` leaves other weights unscaled."),
    ] = ScoreRange.EXACT,
    lease: Annotated[
        str | None,
        typer.Option(
            metavar="NAMESPACE/NAME",
            help="The Lease for leader election, to run beside the cluster's own scheduler. "
            "Drops the config's clientConnection.",
        ),
    ] = None,
    kubeconfig: Annotated[
        str | None, typer.Option(metavar="FILE", help="The kubeconfig that kube-scheduler is to use.")
    ] = None,
    qps: Annotated[
        int | None,
        typer.Option(
            min=1, max=10**6, help="kube-scheduler's API requests a second. Its burst is twice that."
        ),
    ] = None,
    output: Annotated[Syntax, typer.Option("--output", "-o", help="How to write the config.")] = Syntax.YAML,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write here instead of to stdout.")] = None,
    plugin: options.PluginFiles = None,
    skip_unknown_plugins: options.SkipUnknownPlugins = False,
    kube_version: options.KubeVersion = None,
) -> None:
    """Print the config for a stock kube-scheduler that calls the extender."""
    loaded = load_config(config, plugin, skip_unknown_plugins, kube_version)
    document = render(loaded, extender_url, gangs, score_range, Deployment(lease, kubeconfig, qps))
    text = (
        json.dumps(document, indent=2) + "\n"
        if output is Syntax.JSON
        else yaml.safe_dump(document, sort_keys=False)
    )
    if out is None:
        print(text, end="")
        return
    try:
        out.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"--out: {out}: {error.strerror}") from None
