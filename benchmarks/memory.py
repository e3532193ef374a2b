"""Resident memory of the extender and the operator with a large cluster in their caches, and under churn.

Each round of churn replaces some pods by pods with labels never seen before, and relabels a few nodes.
"""

import argparse
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import urllib3

from tests.builders import node_manifest, pod_manifest
from tests.live.extender.stack import metric
from tests.rig import Rig, wait_for
from wattif import keys

LIMIT_MIB = 1024
MAX_GROWTH = 0.05
"""Over the second half of the churn. The first half fills the bounded caches."""


def full_node(index):
    """With the labels and image list that a kubelet reports."""
    labels = {keys.ENERGY_SCORE: str(index % 101), keys.ZONE: f"zone-{index % 3}"}
    node = node_manifest(
        f"node-{index}", 64, "256Gi", labels=labels | {f"label-{i}": "on" for i in range(15)}
    )
    node["status"]["images"] = [
        {
            "names": [f"example.com/team/app-{i}@sha256:{i:064}", f"example.com/team/app-{i}:v1"],
            "sizeBytes": 2**28,
        }
        for i in range(index % 7, index % 7 + 20)
    ]
    return node


def bound_pod(index, nodes):
    """Each has a label of its own, as the pods of an Indexed Job or a StatefulSet do."""
    labels = {"job": f"job-{index // 50}", "pod": f"pod-{index}"}
    node = f"node-{index % nodes}"
    return pod_manifest(f"pod-{index}", f"{100 + index % 500}m", "1Gi", labels=labels, nodeName=node)


def resident_mib(process, field="VmRSS"):
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def churn(rig, extender, flags, first):
    replaced = range(first, first + flags.churn)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda index: rig.api.delete("Pod", f"pod-{index}", grace_seconds=0), replaced))
    rig.create_all(bound_pod(flags.pods + index, flags.nodes) for index in replaced)
    names = [f"node-{index}" for index in range(flags.nodes)]
    for index in replaced[:: max(1, flags.churn // 200)]:
        offer = {"Pod": bound_pod(index, flags.nodes), "NodeNames": names}
        assert urllib3.request("POST", f"{extender.url}/prioritize", json=offer, timeout=120).status == 200
    for name in names[:5]:
        rig.api.patch("Node", name, {"metadata": {"labels": {"round": str(first)}}})
    wait_for(lambda: metric(extender, "cache_objects", kind="Pod") == flags.pods, "the extender to catch up")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=50_000)
    parser.add_argument("--churn", type=int, default=5000, help="pods replaced in each round")
    parser.add_argument("--rounds", type=int, default=8)
    flags = parser.parse_args()
    with Rig() as rig:
        rig.create_all(full_node(index) for index in range(flags.nodes))
        for first in range(0, flags.pods, 5000):
            rig.create_all(bound_pod(i, flags.nodes) for i in range(first, min(first + 5000, flags.pods)))
        started = time.monotonic()
        extender = rig.start_extender()
        ready_seconds = time.monotonic() - started
        operator = rig.start_wattif("operator")
        operator.wait_until(
            lambda: (rig.api.get("Queue", "default") or {}).get("status") if served(rig) else None, 600
        )
        processes = {"extender": extender, "operator": operator}
        samples = {name: [resident_mib(process)] for name, process in processes.items()}
        for round_number in range(flags.rounds):
            churn(rig, extender, flags, round_number * flags.churn)
            for name, process in processes.items():
                samples[name].append(resident_mib(process))
            print({name: round(seen[-1]) for name, seen in samples.items()}, file=sys.stderr)
        peaks = {name: resident_mib(process, "VmHWM") for name, process in processes.items()}
    half, total = flags.rounds // 2, flags.rounds * flags.churn
    print(
        f"{flags.nodes:,} nodes and {flags.pods:,} pods. The extender was ready in {ready_seconds:.1f} s.\n"
    )
    print(f"| Process | Filled, MiB | {half * flags.churn:,} pods replaced | {total:,} replaced | Peak |")
    print("|---|--:|--:|--:|--:|")
    for name, seen in samples.items():
        print(f"| {name} | {seen[0]:.0f} | {seen[half]:.0f} | {seen[-1]:.0f} | {peaks[name]:.0f} |")
    for name, seen in samples.items():
        if peaks[name] > LIMIT_MIB or seen[-1] > (1 + MAX_GROWTH) * seen[half]:
            sys.exit(f"missed: the {name} must stay under {LIMIT_MIB} MiB, and flat under churn")


def served(rig):
    return rig.api.list("CustomResourceDefinition") and rig.kubectl("get", "wq", check=False).returncode == 0


if __name__ == "__main__":
    main()
