"""Times the reading of a workload table into ordered jobs.

The baseline is a bare loop over `csv.reader` that checks nothing, so the target holds on any machine.
"""

import argparse
import csv
import json
import random
import sys
import tempfile
import time
from collections import deque
from datetime import datetime, timedelta
from pathlib import Path

from benchmarks.process import measure, print_table

NODE = {"kind": "Node", "metadata": {"name": "a"}, "status": {"allocatable": {"cpu": "1"}}}
CASES = ("in order", "shuffled", "dates", "decimal commas")
MAX_TIMES_BARE, MAX_MIB = 2, 400


def write(path, case, rows):
    rng, start = random.Random(1), datetime(2024, 1, 1)
    with path.open("w") as out:
        out.write(
            "name;submit;duration;cpu;memory\n"
            if case == "decimal commas"
            else "name,submit,duration,cpu,memory\n"
        )
        for n in range(rows):
            seconds = (rng.randrange(rows) if case == "shuffled" else n) / 7
            submit = start + timedelta(seconds=int(seconds)) if case == "dates" else f"{seconds:.3f}"
            size = 50 * rng.randint(1, 500)
            line = f"pod-{n},{submit},{rng.uniform(60, 1800):.3f},{size}m,{2 * size}Mi\n"
            out.write(line.replace(",", ";").replace(".", ",") if case == "decimal commas" else line)


def bare_microseconds(path, rows):
    began = time.process_time()
    with path.open() as lines:
        next(lines)
        cells = csv.reader(lines)
        deque(
            (
                (name, float(at), float(span), int(cpu[:-1]), int(ram[:-2]))
                for name, at, span, cpu, ram in cells
            ),
            0,
        )
    return 1e6 * (time.process_time() - began) / rows


def read(folder):
    """Runs in a process of its own, so that its peak memory is the reader's."""
    from wattif_sim.inputs import load_scenario

    began = time.process_time()
    scenario = load_scenario([folder / "node.json"], [folder / "jobs.csv"])
    deque(scenario.jobs, 0)
    print(1e6 * (time.process_time() - began) / scenario.job_count)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--read", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.read:
        return read(options.read)
    results = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "node.json").write_text(json.dumps(NODE))
        for case in CASES:
            write(folder / "jobs.csv", case, options.rows)
            if case == CASES[0]:
                bare = bare_microseconds(folder / "jobs.csv", options.rows)
            results[case] = measure(sys.executable, "-m", "benchmarks.reading", "--read", folder)
    rows = [(case, f"{run.json():.1f}", f"{run.peak_mib:.0f}") for case, run in results.items()]
    print_table(
        (f"{options.rows:,} rows", "CPU µs a row", "Peak MiB"), [("bare loop", f"{bare:.1f}", ""), *rows]
    )
    if results[CASES[0]].json() > MAX_TIMES_BARE * bare or any(
        run.peak_mib > MAX_MIB for run in results.values()
    ):
        return f"Missed: {MAX_TIMES_BARE} times the bare loop for rows in order, or {MAX_MIB} MiB for any"
    return None


if __name__ == "__main__":
    sys.exit(main())
