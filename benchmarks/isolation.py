"""Measures, on the installed chart, how long a small pod takes to be bound behind another queue's backlog.

The backlog is waiting pods of different sizes, none of which fits. Beside it are three wide pods, which each
name 12,000 extended resources: one bound by another scheduler, one plain, and one in the backlog's queue.
Small pods of a second queue are then created one at a time, while the backlog's queue has each of several
specs. The baseline is the same without backlog or wide pods. It exits 1 on a miss. The first pod after each
edit of the Queue, which has admission sort the backlog afresh, is shown apart and has no target.
"""

import argparse
import random
import sys
import time
from statistics import median

from benchmarks.process import print_table
from tests.live.isolation.crowd import SPECS, Crowd, Prober
from tests.rig import Sandbox

TARGET_SECONDS = 1.0
PAUSE_SECONDS = 2.0
"""Pods come at random moments, so that they meet the operator's periodic work as often as a user's would."""


def milliseconds(seconds):
    return f"{1000 * seconds:,.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backlog", type=int, default=5000)
    parser.add_argument("--nodes", type=int, default=50)
    parser.add_argument("--resources", type=int, default=12_000, help="that each wide pod names")
    parser.add_argument("--samples", type=int, default=10, help="small pods for each row")
    flags = parser.parse_args()
    worst, after_edits, pauses = {}, [], random.Random(0)

    def row(crowd, title, ending):
        with Prober(crowd) as prober:
            seconds = []
            for _ in range(flags.samples):
                time.sleep(pauses.uniform(0, PAUSE_SECONDS))
                seconds.append(crowd.time_small_pod(ending))
        worst[title, ending] = max(seconds)
        figures = median(seconds), max(seconds), prober.longest["webhook"], prober.longest["probe"]
        return title, "yes" if ending else "no", *map(milliseconds, figures)

    def rows(crowd):
        yield from (row(crowd, "none (baseline)", ending) for ending in (False, True))
        crowd.add_backlog(flags.backlog)
        crowd.add_wide_pods(flags.resources)
        for title, spec in SPECS.items():
            crowd.set_spec(spec)
            after_edits.append(crowd.time_small_pod(ending=False))
            yield from (row(crowd, title, ending) for ending in (False, True))

    with Sandbox() as sandbox:
        sandbox.install()
        crowd = Crowd(sandbox, flags.nodes)
        title = f"Backlog of {flags.backlog:,} on {flags.nodes:,} nodes"
        headings = (
            "Pods end",
            "Create to bound, median ms",
            "Worst, ms",
            "Longest review, ms",
            "Longest probe, ms",
        )
        print_table([title, *headings], rows(crowd))
        troubles = crowd.troubles()
    print()
    print_table(["During the run", "Count"], troubles.items())
    print(f"\nThe first pod after an edit of the Queue took up to {milliseconds(max(after_edits))} ms.")
    missed = [
        f"{title}: {seconds:.2f} s" for (title, _), seconds in worst.items() if seconds > TARGET_SECONDS
    ]
    if missed := missed + [trouble for trouble, count in troubles.items() if count]:
        sys.exit(f"missed: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
