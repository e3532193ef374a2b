"""Runs `wattif record` against a rig, and drives the workloads that the tests and the benchmark record."""

import random
import signal

from tests.builders import node_manifest, pod_manifest
from tests.rig import wait_for
from tests.rig.plane import WATTIF
from wattif.api import keys
from wattif_sim.recordings.lines import read_lines


class Recorder:
    """It has written its snapshot by the time that it is made."""

    def __init__(self, rig, path, *flags, kubeconfig=None):
        self.path = path
        words = [*WATTIF, "record", "--kubeconfig", kubeconfig or rig.kubeconfig, "--out", path, *flags]
        self.process = rig.processes.start(f"record-{path.name}", words)
        self.process.wait_until(lambda: path.exists() and path.stat().st_size)

    def lines(self, kind=object):
        return [line for line, _ in read_lines(self.path) if isinstance(line, kind)]

    def wait_for(self, kind, count):
        wait_for(lambda: len(self.lines(kind)) >= count, f"{count} lines of type {kind.__name__}")

    def stop(self, number=signal.SIGINT):
        self.process.signal(number)
        assert self.process.wait(120) == 0, self.process.output()


def add_nodes(rig, count, prefix="node"):
    """Of three sizes and three energy scores, so that some tie and most don't."""
    for number in range(count):
        cpu, score = (8, 12, 16)[number % 3], (40, 50, 50, 60)[number % 4]
        labels = {keys.ENERGY_SCORE: str(score)}
        rig.api.create(node_manifest(f"{prefix}-{number}", cpu, f"{4 * cpu}Gi", labels=labels))


def varied_pods(count, seed=1, **fields):
    chance = random.Random(seed)
    sizes = (
        (chance.choice(["250m", "500m", 1, 2]), chance.choice(["512Mi", "2Gi", "4Gi"])) for _ in range(count)
    )
    return [pod_manifest(f"pod-{number}", *size, **fields) for number, size in enumerate(sizes)]


def one_at_a_time(rig, pods):
    """Each waits for the one before. Of every four, one succeeds and one is deleted along the way."""
    nodes = {}
    for number, pod in enumerate(pods):
        name = pod["metadata"]["name"]
        rig.api.create(pod)
        nodes[name] = rig.wait_phase(name, "Running")["spec"]["nodeName"]
        earlier = pods[number - 2]["metadata"]["name"]
        if number % 4 == 2:
            rig.api.patch("Pod", earlier, {"status": {"phase": "Succeeded"}}, subresource="status")
        elif number % 4 == 3:
            rig.api.delete("Pod", earlier, grace_seconds=0)
    return nodes


def in_queues(pods, queues):
    for number, pod in enumerate(pods):
        pod["metadata"]["labels"][keys.QUEUE] = queues[number % len(queues)]
    return pods


def burst(rig, pods):
    rig.create_all(pods)
    wait_for(lambda: len(rig.api.list("Pod", "default", fields="spec.nodeName!=")) == len(pods), "the burst")
