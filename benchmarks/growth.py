"""How admission's CPU time grows with the work: each case of `bench/growth.py` at N and at 4N.

Only the replay is timed, in this process, since start-up would hide the growth. The smaller size is the
baseline. For a tree of queues the baseline is the same queues with no parent.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.process import print_table
from tests.shared import SHARED
from wattif_sim import Simulation

SIZES = {"sizes": 250, "deserved": 250, "capability": 250, "reclaim": 50, "gang-evict": 50, "tree": 100}
MAX_GROWTH = 6
MAX_TREE_COST = 2
ENOUGH_SECONDS = 2


def cpu_seconds(case, size):
    """The least of up to five replays, as a short one is easily disturbed."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, SHARED / "bench/growth.py", case, str(size), folder], check=True)
        times = []
        while len(times) < 5 and sum(times) < ENOUGH_SECONDS:
            began = time.process_time()
            pods = replay(Path(folder))["pods"]
            times.append(time.process_time() - began)
    if pods["completed"] != pods["submitted"]:
        sys.exit(f"{case} {size}: only {pods['completed']} of {pods['submitted']} pods completed")
    return min(times)


def replay(folder):
    return Simulation(folder / "cluster.json", folder / "workload.csv").run().summary


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=SIZES)
    parser.add_argument(
        "--scale", action="append", type=float, help="times the usual sizes; by default 1 and 10"
    )
    flags = parser.parse_args()
    for case in ("sizes", "reclaim"):  # Compiles Numba's kernels, outside the timed runs.
        cpu_seconds(case, 40)
    rows, missed = [], []
    for scale in flags.scale or (1, 10):
        for case in flags.only or SIZES:
            size = round(SIZES[case] * scale)
            baseline, measured = (
                (("queues", size), (case, size)) if case == "tree" else ((case, size), (case, 4 * size))
            )
            before, after = cpu_seconds(*baseline), cpu_seconds(*measured)
            names = [f"`{name}` {count:,}" for name, count in (baseline, measured)]
            rows.append((names[0], f"{before:.2f}", names[1], f"{after:.2f}", f"{after / before:.1f}"))
            print(*rows[-1], file=sys.stderr)
            if after / before > (MAX_TREE_COST if case == "tree" else MAX_GROWTH):
                missed.append(names[1])
    print_table(("Baseline", "Its CPU, s", "Case", "CPU, s", "Times"), rows)
    if missed:
        sys.exit(f"missed: {', '.join(missed)}")


if __name__ == "__main__":
    main()
