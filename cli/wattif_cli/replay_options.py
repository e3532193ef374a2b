"""The options of the commands that replay a workload."""

import math
from pathlib import Path
from typing import Annotated

import typer

from wattif.model.duration import parse_duration
from wattif.reading.convert import located
from wattif_sim.inputs import FORMATS

ClusterFiles = Annotated[
    list[Path] | None,
    typer.Option("--cluster", metavar="FILE", help="Nodes, NodeGroups, Queues and other objects. Repeats."),
]
WorkloadFiles = Annotated[
    list[Path], typer.Option("--workload", metavar="FILE", help="A trace, manifests or a recording. Repeats.")
]
WorkloadFormat = Annotated[
    str | None,
    typer.Option("--format", help=f"The workload's format, if not by its content: {', '.join(FORMATS)}."),
]
Until = Annotated[
    str | None, typer.Option(metavar="DURATION", help="Stop at this time, such as 3600 or 48h.")
]
QueueAll = Annotated[bool, typer.Option("--queue-all", help="Send every pod through a queue.")]
Speedup = Annotated[float, typer.Option(help="Jobs arrive this many times faster.")]
Scale = Annotated[float, typer.Option(help="There are this many times as many jobs.")]
MaxPods = Annotated[int | None, typer.Option(metavar="N", help="Keep only the first N pods.")]
CpuPerGpu = Annotated[str, typer.Option(metavar="QUANTITY", help="CPU for each GPU of a Philly job.")]
MemoryPerGpu = Annotated[str, typer.Option(metavar="QUANTITY", help="Memory for each GPU of a Philly job.")]
ExpectedDuration = Annotated[
    str | None, typer.Option(metavar="DURATION", help="The estimate for each job that has none.")
]
MaxDelay = Annotated[
    str | None,
    typer.Option(
        metavar="DURATION", help="How long each job with no limit of its own may wait for cleaner power."
    ),
]


def until_seconds(text: str | None) -> float:
    with located("--until"):
        return math.inf if text is None else parse_duration(text)
