"""Measures what one tenant's large objects cost the operator and the extender, in CPU time and memory.

For each kind of object, the table has the worst of three cases: its pods are bound by another scheduler,
wait in a queue, or name a queue and their own node. "Later" is the cost of a small pod of another queue, from
its arrival to its end. The first row, with no large object, is the baseline. It exits 1 on a miss.
"""

import argparse
import gc
import multiprocessing
import resource
import sys
import time

from benchmarks.process import print_table
from tests.large_objects import CASES, ROLES, manifests_of
from tests.neighbour import Extender, Operator

FIRST_SIGHT_SECONDS, LATER_SECONDS = 2.0, 0.25
GIVE_UP_SECONDS = 20
NOTHING = "(nothing)"


def cpu_seconds(*steps):
    began = time.process_time()
    for step in steps:
        step()
    return time.process_time() - began


def peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(part, case, role, scale, answers):
    resource.setrlimit(resource.RLIMIT_CPU, (GIVE_UP_SECONDS, GIVE_UP_SECONDS))
    manifests = [] if case == NOTHING else manifests_of(case, role, scale)
    before = peak_mib()
    first = cpu_seconds(lambda: part.see(manifests), part.small_pod)
    later = cpu_seconds(*[part.small_pod] * 3) / 3
    changed = cpu_seconds(part.change_node, part.small_pod, part.reclaim)
    answers.put((first, later, changed, peak_mib() - before))


def in_a_fork(*arguments):
    """So that each case starts from the same warm process."""
    context = multiprocessing.get_context("fork")
    answers = context.SimpleQueue()
    process = context.Process(target=measure, args=(*arguments, answers))
    process.start()
    process.join()
    return (float("inf"),) * 4 if answers.empty() else answers.get()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=500)
    parser.add_argument("--scale", type=float, default=1.0, help="of each object's size")
    parser.add_argument("--case", action="append", choices=CASES)
    flags = parser.parse_args()
    missed = []

    def rows(kind):
        for case in CASES:  # Numba compiles here.
            for role in ROLES:
                small = kind(2)
                small.see(manifests_of(case, role, 0))
                small.small_pod()
                small.reclaim()
        part = kind(flags.nodes)
        part.small_pod()
        gc.freeze()
        for case in (NOTHING, *(flags.case or CASES)):
            figures = [in_a_fork(part, case, role, flags.scale) for role in ROLES]
            first, later, changed, mib = map(max, zip(*figures, strict=True))
            if max(first, changed) > FIRST_SIGHT_SECONDS or later > LATER_SECONDS:
                missed.append(f"{case} ({kind.__name__.lower()})")
            yield case, *(f"{1000 * seconds:,.0f}" for seconds in (first, later, changed)), f"{mib:.0f}"

    for kind in (Operator, Extender):
        title = f"{kind.__name__}, {flags.nodes:,} nodes"
        print_table(
            [title, "First sight, ms", "Later, ms", "A node changes, a reclaim, ms", "MiB"], rows(kind)
        )
        print()
    if missed:
        sys.exit(f"missed: {', '.join(missed)}")


if __name__ == "__main__":
    main()
