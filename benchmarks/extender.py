"""Measures what the extender costs: pods bound per second by the real kube-scheduler, with and without it.

Much of any extender's cost is kube-scheduler's own work on the HTTP calls, so the baselines are two
extenders that decide nothing. "Zeros" scores every node 0, and the target is checked against it. "Silent"
lists no node, which also spares kube-scheduler from reading a score for each. No real scorer can do that.

Every variant scores all nodes. The pods exist before the scheduler starts, and the clock runs from the
first binding to the last. Variants take turns, and the table gives each one's median over the rounds.
"""

import argparse
import random
import statistics
import sys
import time
from pathlib import Path

from benchmarks.process import print_table
from tests.builders import node_manifest, pod_manifest
from tests.cli.run import wattif
from tests.rig import Rig, claim_port, http_get
from wattif.api import keys

TARGET, TARGET_NODES = 0.8, 1000
KINDS = ("silent", "zeros", "wattif")
VARIANTS = [("alone", False), *((kind, gangs) for gangs in (False, True) for kind in KINDS)]


def start_extender(rig, kind):
    if kind == "wattif":
        return rig.start_extender()
    port = claim_port()
    script = Path(__file__).with_name("idle_extender.py")
    extender = rig.processes.start(
        "idle-extender", [sys.executable, "-P", script, rig.kubeconfig, port, kind]
    )
    extender.url = f"http://127.0.0.1:{port}"
    extender.wait_until(lambda: http_get(f"{extender.url}/readyz"))
    return extender


def pods_per_second(rig, kind, gangs, count):
    choose = random.Random(1).choice
    sizes = [(choose(["100m", "250m", "500m", "1"]), choose(["128Mi", "512Mi", "2Gi"])) for _ in range(count)]
    rig.create_all(pod_manifest(f"pod-{index}", *size) for index, size in enumerate(sizes))
    extender = None if kind == "alone" else start_extender(rig, kind)
    url = extender.url if extender else "http://127.0.0.1"
    config = wattif("render", "--extender-url", url, "-o", "json", *(["--gangs"] if gangs else [])).json()
    if extender is None:
        del config["extenders"]
    changes = rig.api.watch("Pod")
    next(changes)  # The watch now starts from before the first binding.
    scheduler = rig.start_scheduler(config)
    bound = {}
    for _, pod in changes:
        if pod["spec"].get("nodeName"):
            bound.setdefault(pod["metadata"]["name"], time.perf_counter())
        elif conditions := pod["status"].get("conditions"):
            sys.exit(f"{kind}: a pod was not placed: {conditions}")
        if len(bound) == count:
            break
    changes.close()
    for process in filter(None, (scheduler, extender)):
        process.kill()
    rig.clear("Pod")
    return (count - 1) / (max(bound.values()) - min(bound.values()))


def measure(nodes, pods, rounds):
    rates = {variant: [] for variant in VARIANTS}
    with Rig() as rig:
        score = random.Random(0).randrange
        rig.create_all(
            node_manifest(f"node-{index}", 32, "128Gi", labels={keys.ENERGY_SCORE: str(score(101))})
            for index in range(nodes)
        )
        for _ in range(rounds):
            for (kind, gangs), seen in rates.items():
                seen.append(pods_per_second(rig, kind, gangs, pods))
                print(f"{nodes} nodes, {kind}, gangs {gangs}: {seen[-1]:.1f} pods/s", file=sys.stderr)
    return {variant: statistics.median(seen) for variant, seen in rates.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[1000, 5000])
    parser.add_argument("--pods", type=int, help="in each run (default: 600 at 1,000 nodes, and fewer above)")
    parser.add_argument("--rounds", type=int, help="default: 3 up to 1,000 nodes, and 1 above")
    flags = parser.parse_args()
    rows, missed = [], False
    for nodes in flags.nodes:
        small = nodes <= TARGET_NODES
        rates = measure(nodes, flags.pods or (600 if small else 250), flags.rounds or (3 if small else 1))
        for gangs in (False, True):
            silent, zeros, ours = (rates[kind, gangs] for kind in KINDS)
            missed |= nodes == TARGET_NODES and ours < TARGET * zeros
            verbs = "all four (`--gangs`)" if gangs else "filter, prioritize"
            figures = (f"{rate:.0f}" for rate in (rates["alone", False], silent, zeros, ours))
            rows.append((f"{nodes:,}", verbs, *figures, f"{ours / zeros:.2f}", f"{ours / silent:.2f}"))
    print_table(("Nodes", "Verbs", "Alone", "Silent", "Zeros", "wattif", "Of zeros", "Of silent"), rows)
    if missed:
        sys.exit(f"missed: {TARGET} of the do-nothing extender's rate at {TARGET_NODES:,} nodes")


if __name__ == "__main__":
    main()
