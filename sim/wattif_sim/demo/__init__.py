"""The demo's inputs: a made-up fleet, and a workload generated from a fixed seed."""

import math
import random
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

NOTICE = "The workload is generated from a fixed seed, the fleet is made up, and the watts are modelled."
CONFIGS = ("default", "energy-score")
DAYS = 3
SEED = 7

# Each team's queue, jobs an hour at the daily peak, median minutes, and sizes as (GPUs for each pod, pods).
_TEAMS = (
    ("notebooks", 22, 25, ((1, 1), (1, 1), (1, 1), (2, 1))),
    ("training", 2.2, 100, ((4, 1), (4, 2), (8, 1), (8, 2), (8, 3))),
    ("sweeps", 30, 30, ((1, 1), (2, 1), (2, 1), (4, 1))),
)


def write_inputs(folder: Path) -> None:
    """Writes `cluster.yaml`, `workload.csv`, and a scheduler config for each of `CONFIGS`."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("cluster", *CONFIGS):
        (folder / f"{name}.yaml").write_bytes(files(__name__).joinpath(f"{name}.yaml").read_bytes())
    rows = (",".join(map(str, row)) for row in sorted(_jobs(), key=lambda row: row[1]))
    header = "name,submit,duration,cpu,memory,gpu,members,queue"
    (folder / "workload.csv").write_text("\n".join((header, *rows, "")), encoding="utf-8")


def _jobs() -> Iterator[tuple[str, int, int, int, str, int, int, str]]:
    # Only `random()` is promised to give the same numbers in every version of Python.
    uniform = random.Random(SEED).random
    for queue, peak_per_hour, median_minutes, sizes in _TEAMS:
        hour, count = 0.0, 0
        while (hour := hour - math.log(1 - uniform()) / peak_per_hour) < 24 * DAYS:
            if uniform() < 0.55 - 0.45 * math.cos(2 * math.pi * (hour - 2) / 24):
                gpus, members = sizes[int(uniform() * len(sizes))]
                seconds = round(60 * median_minutes * math.exp(2.4 * (uniform() - 0.5)))
                count += 1
                name = f"generated-{queue}-{count}"
                yield name, round(3600 * hour), seconds, 6 * gpus, f"{40 * gpus}Gi", gpus, members, queue
