"""`wattif extender`: runs the scheduler extender."""

from typing import Annotated

import typer

from wattif_cli import options
from wattif_cli.flags import parse_address, parse_seconds
from wattif_cli.logs import LogFormat, LogFormatOption, LogLevel, LogLevelOption, set_up_logs
from wattif_extender.limits import GANG_TIMEOUT_SECONDS, MAX_HOLD_SECONDS
from wattif_extender.scores import ScoreRange


def command(
    config: options.ConfigFile = None,
    kubeconfig: options.Kubeconfig = None,
    listen: Annotated[
        str,
        typer.Option(
            metavar="HOST:PORT",
            help="Where kube-scheduler calls. Keep it on loopback: whoever reaches it can bind pods.",
        ),
    ] = "127.0.0.1:8888",
    grpc_listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Also serve Filter, Score and Explain over gRPC.")
    ] = None,
    metrics_listen: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT", help="A second address that serves only /healthz, /readyz and /metrics."
        ),
    ] = None,
    score_range: Annotated[
        ScoreRange, typer.Option(help="Must match `wattif render`. `standard` rounds scores to 0 to 10.")
    ] = ScoreRange.EXACT,
    queues: Annotated[
        bool, typer.Option(help="Make queued pods wait for admission. Turn it off where no operator runs.")
    ] = True,
    gang_timeout: Annotated[
        str,
        typer.Option(metavar="DURATION", help="How long a gang with no PodGroup waits for its next member."),
    ] = f"{GANG_TIMEOUT_SECONDS:g}s",
    watch_timeout: Annotated[
        str, typer.Option(metavar="DURATION", help="Reopen a watch that has been silent for this long.")
    ] = "40s",
    plugin: options.PluginFiles = None,
    skip_unknown_plugins: options.SkipUnknownPlugins = False,
    kube_version: options.KubeVersion = None,
    log_format: LogFormatOption = LogFormat.TEXT,
    log_level: LogLevelOption = LogLevel.INFO,
) -> None:
    """Serve wattif's plugins to a stock kube-scheduler."""
    import uvloop

    from wattif.config import load_config
    from wattif_extender.server import ExtenderSettings, serve

    settings = ExtenderSettings(
        listen=parse_address("--listen", listen),
        grpc_listen=None if grpc_listen is None else parse_address("--grpc-listen", grpc_listen),
        metrics_listen=None if metrics_listen is None else parse_address("--metrics-listen", metrics_listen),
        kubeconfig=kubeconfig,
        score_range=score_range,
        queues=queues,
        gang_timeout_seconds=parse_seconds("--gang-timeout", gang_timeout, 1, MAX_HOLD_SECONDS),
        silence_seconds=parse_seconds("--watch-timeout", watch_timeout, 2, 3600),
    )
    set_up_logs(log_format, log_level)
    uvloop.run(serve(load_config(config, plugin, skip_unknown_plugins, kube_version), settings))
