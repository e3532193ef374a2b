"""`wattif record`: records a cluster for replay."""

import math
from pathlib import Path
from typing import Annotated

import typer

from wattif_cli import options
from wattif_cli.flags import parse_seconds
from wattif_cli.logs import LogFormat, LogFormatOption, LogLevel, LogLevelOption, set_up_logs


def command(
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write. Gzipped if it ends in .gz.")],
    kubeconfig: options.Kubeconfig = None,
    duration: Annotated[
        str | None, typer.Option("--duration", metavar="DURATION", help="Stop by itself after, say, 24h.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    namespace: Annotated[
        str, typer.Option(metavar="NAME", help="Where wattif is installed. Every namespace is recorded.")
    ] = "wattif-system",
    keep_annotation: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY", help="Also record this annotation, for your plugins. * matches any text. Repeats."
        ),
    ] = None,
    read_only: Annotated[
        bool,
        typer.Option(
            "--read-only", help="Don't ask wattif's operator to start afresh, which `replay --verify` needs."
        ),
    ] = False,
    log_format: LogFormatOption = LogFormat.TEXT,
    log_level: LogLevelOption = LogLevel.INFO,
) -> None:
    """Record a cluster until SIGINT or SIGTERM, for `wattif replay`."""
    import asyncio

    from wattif_recorder.session import RecorderSettings, record

    seconds = math.inf if duration is None else parse_seconds("--duration", duration)
    set_up_logs(log_format, log_level)
    annotations = tuple(keep_annotation or ())
    asyncio.run(record(RecorderSettings(out, kubeconfig, force, namespace, annotations, seconds, read_only)))
