"""Compares many random decisions with the real kube-scheduler's. It is not timed.

KUBEBUILDER_ASSETS chooses the Kubernetes version.
"""

import argparse
import sys

from tests.live.differential.cases import Bench, Tally
from tests.rig import Rig

DECISIONS_PER_CLUSTER = 50


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--decisions", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1000, help="of the first cluster; each next one adds 1")
    options = parser.parse_args()
    tally, seed = Tally(), options.seed
    with Rig() as rig:
        bench = Bench(rig)
        while (left := options.decisions - tally.counts["decisions"]) > 0:
            known = len(tally.differences)
            bench.run(seed, min(left, DECISIONS_PER_CLUSTER), tally)
            progress = f"seed {seed}: {tally.counts['decisions']} decisions so far"
            print(*tally.differences[known:], progress, sep="\n", file=sys.stderr)
            seed += 1
    print(f"kube-scheduler {bench.version}, seeds {options.seed} to {seed - 1}\n")
    print("| Seen | Times |\n|---|---:|")
    for name, count in [*tally.counts.most_common(), ("**differences**", len(tally.differences))]:
        print(f"| {name} | {count:,} |")
    return 1 if tally.differences else 0


if __name__ == "__main__":
    sys.exit(main())
