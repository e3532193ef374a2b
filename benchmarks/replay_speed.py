"""The whole `wattif replay` process against a bare NumPy loop over every node, on the same pods."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.process import measure, print_table, replay
from tests.shared import SHARED

YARDSTICK = SHARED / "bench" / "replay_baseline.py"
CASES = ((1000, 30, 1.5), (5000, 30, 4), (5000, 500, 3))
MAX_GROWTH, MAX_MIB = 12, 1024


def race(folder, nodes, pods, sizes):
    yardstick = int(measure(sys.executable, YARDSTICK, nodes, pods, folder, sizes).out)
    ours = replay("--cluster", folder / "cluster.json", "--workload", folder / "workload.csv")
    if ours.json()["pods"]["completed"] != pods:
        sys.exit(f"not every pod ran: {ours.json()['pods']}")
    return yardstick, ours


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, default=500_000)
    pods = parser.parse_args().pods
    rows, missed, runs = [], [], []
    with tempfile.TemporaryDirectory() as name:
        race(Path(name), 100, 1000, 30)  # The first run after an install compiles the kernels.
        for nodes, sizes, target, count in [*((*case, pods) for case in CASES), (*CASES[0], 10 * pods)]:
            yardstick, ours = race(Path(name), nodes, count, sizes)
            rate = count / ours.seconds
            runs.append(ours)
            figures = f"{ours.seconds:.1f}", f"{rate:,.0f}", f"{yardstick:,}", f"{rate / yardstick:.1f}"
            rows.append((f"{nodes:,}", sizes, f"{count:,}", *figures, target, f"{ours.peak_mib:.0f}"))
            if rate < target * yardstick or ours.peak_mib > MAX_MIB:
                missed.append(f"{nodes} nodes, {sizes} sizes, {count} pods")
    headings = "Nodes", "Pod sizes", "Pods", "Seconds", "Pods/s", "Yardstick", "Ratio", "Target", "Peak MiB"
    print_table(headings, rows)
    growth = runs[-1].seconds / runs[0].seconds
    print(f"\nTen times the pods took {growth:.1f} times as long.")
    if growth > MAX_GROWTH:
        missed.append("growth")
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
