"""Times a replay in which very many pods wait: Alibaba 2017's terminated tasks on 1,313 nodes of 64 cores.

It shows whether time and memory stay in proportion when the pending queue is long.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from benchmarks.process import print_table, replay
from tests.shared import SHARED

TARGET_PODS = 2_000_000
TARGET_SECONDS = 180
TARGET_MIB = 2048


def fleet(nodes):
    room = {"cpu": "64", "memory": "128Gi", "pods": "110"}
    spec = {"count": nodes, "template": {"status": {"allocatable": room}}}
    return {
        "apiVersion": "sim.wattif.dev/v1alpha1",
        "kind": "NodeGroup",
        "metadata": {"name": "node"},
        "spec": spec,
    }


def row(name, measured):
    summary = measured.json()
    pods = summary["pods"]
    rate, wait = pods["submitted"] / measured.seconds, summary["wait_seconds"]["mean"]
    figures = pods["submitted"], pods["completed"], wait, measured.seconds, rate, measured.peak_mib
    return name, *(f"{figure:,.0f}" for figure in figures)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trace", type=Path, default=SHARED / "data/alibaba-v2017/batch_task.csv")
    parser.add_argument("--nodes", type=int, default=1313)
    parser.add_argument(
        "--pods", type=int, default=TARGET_PODS, help="how many of the trace's pods the first replay takes"
    )
    parser.add_argument("--skip-whole", action="store_true", help="leave out the replay of the whole trace")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        cluster = Path(folder, "cluster.json")
        cluster.write_text(json.dumps(fleet(flags.nodes)))
        files = "--cluster", cluster, "--workload", flags.trace
        replay(*files, "--max-pods", 1)  # Compiles Numba's kernels, outside the timed runs.
        first = replay(*files, "--max-pods", flags.pods)
        rows = [row("First part", first), *([] if flags.skip_whole else [row("Whole", replay(*files))])]
    print_table(("Trace", "Pods", "Completed", "Mean wait, s", "Seconds", "Pods/s", "Peak MiB"), rows)
    if flags.pods <= TARGET_PODS and (first.seconds > TARGET_SECONDS or first.peak_mib > TARGET_MIB):
        sys.exit(f"missed: the first part must take under {TARGET_SECONDS} s and {TARGET_MIB} MiB")


if __name__ == "__main__":
    main()
