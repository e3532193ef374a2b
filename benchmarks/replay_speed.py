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


# Writes the yardstick's inputs without timing its loop, which would take minutes.
ONLY_WRITE = "import sys, replay_baseline as it; it.scan_rate = lambda *_: 0; it.main(*sys.argv[1:])"


def race(folder, nodes, pods, sizes, timed=True):
    script = (
        [YARDSTICK]
        if timed
        else ["-c", f"import sys; sys.path.append({str(YARDSTICK.parent)!r}); {ONLY_WRITE}"]
    )
    yardstick = int(measure(sys.executable, "-B", *script, nodes, pods, folder, sizes).out)
    ours = replay("--cluster", folder / "cluster.json", "--workload", folder / "workload.csv")
    if ours.json()["pods"]["completed"] != pods:
        sys.exit(f"not every pod ran: {ours.json()['pods']}")
    return yardstick, ours


def engine_alone(folder):
    """One brief pod of another priority at time 0 keeps the replay out of the express."""
    (folder / "first.csv").write_text("name,submit,duration,cpu,memory,priority\nfirst,0,0,1m,1Mi,1\n")
    workloads = "--workload", folder / "first.csv", "--workload", folder / "workload.csv"
    return replay("--cluster", folder / "cluster.json", *workloads)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, default=500_000)
    pods = parser.parse_args().pods
    rows, missed, runs = [], [], []
    with tempfile.TemporaryDirectory() as name:
        race(Path(name), 100, 20_000, 30)  # The first runs after an install compile the kernels.
        engine_alone(Path(name))
        for nodes, sizes, target in CASES:
            yardstick, ours = race(Path(name), nodes, pods, sizes)
            rate = pods / ours.seconds
            runs.append(ours)
            figures = f"{ours.seconds:.1f}", f"{rate:,.0f}", f"{yardstick:,}", f"{rate / yardstick:.1f}"
            rows.append(
                (
                    f"{nodes:,}",
                    sizes,
                    *figures,
                    target,
                    f"{ours.peak_mib:.0f}",
                    f"{pods / engine_alone(Path(name)).seconds:,.0f}",
                )
            )
            if rate < target * yardstick:
                missed.append(f"{nodes} nodes and {sizes} sizes")
        print_table(
            (
                "Nodes",
                "Pod sizes",
                "Seconds",
                "Pods/s",
                "Yardstick",
                "Ratio",
                "Target",
                "Peak MiB",
                "Engine alone",
            ),
            rows,
        )
        nodes, sizes, _ = CASES[0]
        _, tenfold = race(Path(name), nodes, 10 * pods, sizes, timed=False)
    growth = tenfold.seconds / runs[0].seconds
    print(
        f"\nTen times the pods on {nodes:,} nodes: {growth:.1f} times as long, in {tenfold.peak_mib:.0f} MiB."
    )
    if growth > MAX_GROWTH or tenfold.peak_mib > MAX_MIB:
        missed.append("ten times the pods")
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
