"""Measures the carbon that a delay of up to 24 hours saves, on the Philly trace with Germany's grid of 2020.

It compares each forecast with the most that any delay could save, which it works out without wattif's code.
"""

import argparse
import csv
import json
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from benchmarks.process import print_table, replay
from tests.shared import SHARED
from wattif.api import keys

GRID = SHARED / "data" / "carbon-europe-2020" / "ger_ci.csv"
START, DELAY_SECONDS, TARGET = "2020-01-01 00:00:00", 86_400, 0.8
NODES, CARDS, CORES = 180, 8, 64
HOST_WATTS, CARD_WATTS = (350, 550), (30, 300)
WATTS_PER_BUSY_CARD = CARD_WATTS[1] - CARD_WATTS[0] + (HOST_WATTS[1] - HOST_WATTS[0]) / CARDS
# The forecast, and whether owners know how long their jobs run. The first has no delay.
CASES = ((None, False), ("perfect", True), ("history", True), ("perfect", False), ("history", False))


def timestamp(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


def read_jobs(limit):
    """Each job's submit time, run time, number of pods, GPUs for each pod, and tenant."""
    with (SHARED / "data" / "philly" / "philly.csv").open() as file:
        rows = sorted(csv.DictReader(file), key=lambda row: row["timestamp"])[:limit]
    first = timestamp(rows[0]["timestamp"])
    sizes = [(-(-int(row["num_gpus"]) // CARDS), min(CARDS, int(row["num_gpus"]))) for row in rows]
    return [
        (timestamp(row["timestamp"]) - first, float(row["duration"]), *size, row["cluster"])
        for row, size in zip(rows, sizes, strict=True)
    ]


def best_saving_kg(jobs):
    """The saving if each job started at its own cleanest moment, on an unlimited cluster."""
    with GRID.open() as file:
        points = [
            (timestamp(time) - timestamp(START), float(value)) for time, value in list(csv.reader(file))[1:]
        ]
    times, values = np.array(points).T
    sums = np.concatenate(([0], np.cumsum(values[:-1] * np.diff(times))))
    saved = 0.0
    for submit, seconds, pods, cards, _ in jobs:
        # A run's carbon is linear in its start time, except where its start or end passes a point of the
        # series. So the best start is one of those, or one end of the allowed delay.
        span = np.array([submit, submit + DELAY_SECONDS])
        starts = np.concatenate(
            [span, *(times[slice(*times.searchsorted(span + lag))] - lag for lag in (0, seconds))]
        )
        costs = np.interp(starts + seconds, times, sums) - np.interp(starts, times, sums)
        saved += pods * cards * (costs[0] - costs.min())
    return saved * WATTS_PER_BUSY_CARD / 3.6e9


def run(folder, jobs, forecast, estimates):
    workload, cluster = (folder / f"{forecast}-{estimates}.{ending}" for ending in ("csv", "json"))
    with workload.open("w") as file:
        print("name,submit,duration,cpu,memory,gpu,members,queue,expected_duration", file=file)
        for index, (submit, seconds, pods, cards, tenant) in enumerate(jobs):
            requests = cards * CORES // CARDS, f"{cards}Gi", cards
            print(
                f"job-{index}",
                submit,
                seconds,
                *requests,
                pods,
                tenant,
                seconds if estimates else "",
                sep=",",
                file=file,
            )
    curves = {keys.CPU_WATTS: HOST_WATTS, keys.GPU_WATTS: CARD_WATTS}
    template = {
        "metadata": {"annotations": {key: f"{idle},{full}" for key, (idle, full) in curves.items()}},
        "status": {"allocatable": {"cpu": CORES, "memory": "512Gi", "nvidia.com/gpu": CARDS, "pods": 110}},
    }
    specs = {
        "NodeGroup": {"count": NODES, "template": template},
        "Simulation": {
            "start": START,
            "carbon": {"series": str(GRID.resolve()), "forecast": forecast or "history"},
        },
    }
    items = [
        {"apiVersion": "sim.wattif.dev/v1alpha1", "kind": kind, "metadata": {"name": "v100"}, "spec": spec}
        for kind, spec in specs.items()
    ]
    cluster.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    files = "--cluster", cluster, "--workload", workload, "--config", SHARED / "scenarios" / "binpack.yaml"
    summary = replay(*files, *(("--max-delay", DELAY_SECONDS) if forecast else ())).json()
    if summary["pods"]["completed"] != summary["pods"]["submitted"] or summary["carbon"]["covered_share"] < 1:
        sys.exit(f"the run is incomplete: {summary['pods']}, {summary['notes']}")
    return summary


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--max-jobs", type=int, help="replay only the first jobs, and check no target")
    parser.add_argument("--jobs", type=int, default=2, help="replays at a time")
    arguments = parser.parse_args()
    jobs = read_jobs(arguments.max_jobs)
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(arguments.jobs) as pool:
        summaries = list(pool.map(lambda case: run(Path(name), jobs, *case), CASES))
    best, rows = best_saving_kg(jobs), []
    savings = [summaries[0]["carbon_kg"] - summary["carbon_kg"] for summary in summaries]
    for (forecast, estimates), summary, saved in zip(CASES, summaries, savings, strict=True):
        names = (forecast, "exact" if estimates else "none") if forecast else ("no delay", "")
        figures = f"{summary['carbon_kg']:,.0f}", f"{saved:,.0f}", f"{saved / best:.0%}"
        rows.append(
            (
                *names,
                *figures,
                *(f"{summary['wait_seconds'][key] / 3600:.1f}" for key in ("mean", "p95", "max")),
            )
        )
    headings = (
        "Forecast",
        "Estimates",
        "kg CO2e",
        "Saved, kg",
        "Of the best",
        "Mean wait, h",
        "p95, h",
        "Longest, h",
    )
    print_table(headings, rows)
    print(f"\nEach job at its own best start, on an unlimited cluster, would save {best:,.0f} kg.")
    if savings[1] < TARGET * best and not arguments.max_jobs:
        sys.exit(f"Missed: perfect foresight must get {TARGET:.0%} of that")


if __name__ == "__main__":
    main()
