"""Times admission on the Philly trace, and checks that queues get shares in proportion to their weights.

Philly's tenants are the queues, on a fleet too small for them, with and without a priority penalty.
"""

import argparse
import csv
import json
import random
import sys
import tempfile
from pathlib import Path

from benchmarks.process import print_table, replay
from tests.shared import SHARED
from wattif.api.resources import GPU
from wattif.api.types.custom import API_VERSION

TRACE = SHARED / "data" / "philly" / "philly.csv"
FLEET = SHARED / "scenarios" / "philly-tight.yaml"
PENALTY = {"perRun": 100, "perResourceHour": {GPU: 5}, "halfLife": "1h", "recreate": True}
MAX_SECONDS = {"No penalty": 30, "Penalty": 60}
WEIGHTS = {"a": 1, "b": 2, "c": 3}
MAX_SHARE_ERROR = 0.05
BACKLOG_SECONDS = 7 * 86400


def queue(name, **spec):
    return {"apiVersion": API_VERSION, "kind": "Queue", "metadata": {"name": name}, "spec": spec}


def write(path, objects):
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
    return path


def penalised_tenants():
    """A Queue with a penalty, and its PriorityClass, for each of Philly's tenants."""
    with TRACE.open(newline="") as file:
        tenants = sorted({row["cluster"] for row in csv.DictReader(file)})
    objects = [queue(name, priorityClassName=f"class-{name}", penalty=PENALTY) for name in tenants]
    for name in tenants:
        metadata = {"name": f"class-{name}"}
        objects.append(
            {
                "apiVersion": "scheduling.k8s.io/v1",
                "kind": "PriorityClass",
                "metadata": metadata,
                "value": 1000,
            }
        )
    return objects


def philly(folder, max_pods):
    arguments = ["--cluster", FLEET, "--workload", TRACE]
    replay(*arguments, "--max-pods", 1000)  # Compiles Numba's kernels, outside the timed runs.
    arguments += ["--max-pods", max_pods] if max_pods else []
    runs = {
        "No penalty": replay(*arguments),
        "Penalty": replay(*arguments, "--cluster", write(folder / "penalty.json", penalised_tenants())),
    }
    summaries = [run.json() for run in runs.values()]
    rows = [
        (
            name,
            f"{run.seconds:.1f}",
            MAX_SECONDS[name],
            f"{run.peak_mib:.0f}",
            f"{run.json()['pods']['completed']:,}",
        )
        for name, run in runs.items()
    ]
    print_table(("Philly", "Seconds", "Target", "Peak MiB", "Pods completed"), rows)
    print()
    queues = summaries[0]["queues"]
    rows = [
        (name, f"{queues[name]['completed']:,}", *hours(summary["queues"][name] for summary in summaries))
        for name in sorted(queues, key=lambda name: -queues[name]["completed"])
    ]
    rows.append(("all", f"{summaries[0]['pods']['completed']:,}", *hours(summaries)))
    print_table(
        ("Queue", "Pods", "Mean wait, h", "p95, h", "Mean with penalty, h", "p95 with penalty, h"), rows
    )
    missed = [name for name, run in runs.items() if run.seconds > MAX_SECONDS[name]]
    return missed + [
        "not every pod ran" for each in summaries if each["pods"]["completed"] != each["pods"]["submitted"]
    ]


def hours(results):
    return [f"{result['wait_seconds'][key] / 3600:.1f}" for result in results for key in ("mean", "p95")]


def shares(folder):
    """Each queue submits, at time 0, more jobs of mixed sizes than the whole fleet could run in the week."""
    rng, sizes = random.Random(1), [(1, 1)] * 6 + [(2, 1), (4, 1), (8, 1), (8, 2)]
    rows = [("name", "submit", "duration", "cpu", "memory", "gpu", "members", "queue")]
    for index in range(3000):
        for name in WEIGHTS:
            rows.append((f"{index:04}{name}", 0, rng.randint(600, 7200), 1, "1Gi", *rng.choice(sizes), name))
    with (folder / "backlog.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    template = {"status": {"allocatable": {"cpu": "64", "memory": "512Gi", GPU: "8", "pods": "110"}}}
    nodes = {"apiVersion": "sim.wattif.dev/v1alpha1", "kind": "NodeGroup", "metadata": {"name": "gpu"}}
    objects = [nodes | {"spec": {"count": 8, "template": template}}]
    cluster = write(folder / "weights.json", objects + [queue(name, weight=w) for name, w in WEIGHTS.items()])
    replay("--cluster", cluster, "--workload", folder / "backlog.csv", "--out", folder / "out")
    cards, used, last_start = {row[0]: row[5] for row in rows}, dict.fromkeys(WEIGHTS, 0.0), {}
    with (folder / "out" / "pods.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            start, end = float(row["start"]), min(float(row["end"]), BACKLOG_SECONDS)
            used[row["queue"]] += cards[row["group"]] * max(0, end - start)
            last_start[row["queue"]] = max(start, last_start.get(row["queue"], 0))
    table, missed = [], []
    for name, weight in WEIGHTS.items():
        got, due = used[name] / sum(used.values()), weight / sum(WEIGHTS.values())
        table.append((name, weight, f"{due:.1%}", f"{got:.1%}", f"{got / due - 1:+.1%}"))
        if abs(got / due - 1) > MAX_SHARE_ERROR or last_start[name] < BACKLOG_SECONDS:
            missed.append(f"the share of queue {name}")
    print_table(("Backlogged queue", "Weight", "Due", "Share of GPU hours", "Off by"), table)
    return missed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--max-pods", type=int, help="Replay only the first pods of Philly.")
    max_pods = parser.parse_args().max_pods
    with tempfile.TemporaryDirectory() as name:
        missed = philly(Path(name), max_pods)
        print()
        missed += shares(Path(name))
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
