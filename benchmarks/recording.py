"""Records the sandbox, replays the recording, and counts the pods that get the node that they really got.

Pods that arrive one at a time must all match. In a burst, the order of the live decisions depends on timing.
"""

import argparse
import sys

from benchmarks.process import print_table, replay
from tests.live.recording.recorder import Recorder, add_nodes, one_at_a_time, varied_pods
from tests.rig import wait_for
from tests.rig.sandbox import Sandbox
from wattif.api import keys
from wattif.api.types.custom import API_VERSION

QUEUES = ("a", "b", "c")


def burst(sandbox, pods):
    sandbox.create_all(pods)
    wait_for(
        lambda: len(sandbox.api.list("Pod", "default", fields="spec.nodeName!=")) == len(pods), "the burst"
    )


def queued(pods):
    for number, pod in enumerate(pods):
        pod["metadata"]["labels"][keys.QUEUE] = QUEUES[number % len(QUEUES)]
    return pods


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=30)
    parser.add_argument("--one-at-a-time", type=int, default=60, metavar="PODS")
    parser.add_argument("--burst", type=int, default=200, metavar="PODS", help="they must all fit")
    sizes = parser.parse_args()
    cases = {
        "One at a time, half of them ending": (one_at_a_time, varied_pods(sizes.one_at_a_time)),
        "A burst of plain pods": (burst, varied_pods(sizes.burst)),
        f"A burst of pods in {len(QUEUES)} queues": (burst, queued(varied_pods(sizes.burst))),
    }
    results = {}
    with Sandbox() as sandbox:
        sandbox.install()
        add_nodes(sandbox, sizes.nodes)
        for name in QUEUES:
            sandbox.api.create({"apiVersion": API_VERSION, "kind": "Queue", "metadata": {"name": name}})
        for number, (title, (drive, pods)) in enumerate(cases.items()):
            sandbox.clear("Pod")
            recorder = Recorder(sandbox, sandbox.dir / f"{number}.jsonl")
            drive(sandbox, pods)
            recorder.stop()
            results[title] = replay("--workload", recorder.path).json()["recording"]["placements"]
    print_table(
        (f"Arrivals on {sizes.nodes} nodes", "Pods", "On the same node", "Match rate"),
        (
            (title, each["compared"], each["matched"], f"{each['match_rate']:.1%}")
            for title, each in results.items()
        ),
    )
    if next(iter(results.values()))["matched"] != sizes.one_at_a_time:
        sys.exit("missed: every pod that arrives alone must replay on the same node")


if __name__ == "__main__":
    main()
