"""What gangs that are hard to place, and reports on a long backlog, cost admission in CPU time.

Each gang waits on a half-full cluster while a small pod starts or ends every second. The baseline is the same
stream with no gang. Reports are timed after each such change, beside a backlog whose pods are all alike.
"""

import argparse
import time
from random import Random

from benchmarks.process import print_table
from tests import builders
from tests.runtime.admission.pod_rules import apart, near, spread
from tests.runtime.admission.world import World
from wattif.api.keys import HOSTNAME, ZONE

NODES_IN_A_RACK = 4


def half_full(nodes):
    """Each node has 64 CPUs, of which a running pod takes 24. The last zone is a single node."""
    world = World()
    for index in range(nodes):
        zone = "last" if index == nodes - 1 else f"z{index % 3}"
        labels = {ZONE: zone, "rack": f"r{index // NODES_IN_A_RACK}", "pool": f"p{index % 2}"}
        world.admission.put(builders.node(f"n{index:05}", cpu=64, memory="512Gi", labels=labels), world.now)
        world.submit(f"running{index}", gpu=0, cpu=24, queue="", nodeName=f"n{index:05}", cycle=False)
    world.cycle()
    return world


def gangs(nodes):
    """By name, the keywords for each member. None of these gangs fits, and most would on empty nodes."""
    random, own = Random(1), {"labels": {"app": "g"}}
    return {
        "no gang": [],
        "like pods, one too many": [{"cpu": 30}] * (nodes + 1),
        "one to a node, one too many": [{"cpu": 1, **own, **apart(app="g")}] * (nodes + 1),
        "too large for any rack": [{"cpu": 30, **own, **near("rack", app="g")}] * (NODES_IN_A_RACK + 1),
        "fits each rack but for a rule": [
            {"cpu": 1, **own, **near("rack", app="g")},
            {
                "cpu": 2,
                **own,
                **near("rack", app="g"),
                **spread(ZONE, app="g"),
                "nodeSelector": {"pool": "p0"},
            },
            *[{"cpu": 30, **own, **near("rack", app="g"), "nodeSelector": {"pool": "p1"}}] * 3,
        ],
        "spread over a small zone": [{"cpu": 10, **own, **spread(ZONE, app="g")}] * (nodes // 2),
        "all unlike, one too many": [{"cpu": f"{21_000 + index}m"} for index in range(nodes + 1)],
        "all unlike, the last has no leader": [
            *({"cpu": f"{1000 + index}m"} for index in range(3 * nodes)),
            {"cpu": "1m", **near(HOSTNAME, role="absent")},
        ],
        "all unlike, the last fits beside none": [
            *({"cpu": f"{21_000 + index}m"} for index in range(nodes)),
            {"cpu": "19500m"},
        ],
        "a few unlike, on a few nodes": [
            {"cpu": f"{random.randint(10_001, 13_000)}m", "nodeSelector": {"rack": "r1"}} for _ in range(12)
        ]
        + [{"cpu": "9999m", "nodeSelector": {"rack": "r1"}}],
    }


def cpu_ms(action):
    start = time.process_time()
    action()
    return 1000 * (time.process_time() - start)


def churn(world, second):
    world.wait(1)
    if second % 2:
        world.delete(f"small{second - 1}")
    else:
        world.submit(f"small{second}", gpu=0, cpu="100m")


def time_gang(nodes, members, seconds):
    world = half_full(nodes)
    if members:
        world.group("g", len(members))
    for index, member in enumerate(members):
        world.submit(f"g-{index}", gpu=0, group="g", cycle=False, **member)
    first = cpu_ms(world.cycle)
    later, reports = [], []
    for second in range(seconds):
        later.append(cpu_ms(lambda second=second: churn(world, second)))
        reports.append(cpu_ms(lambda: world.admission.group_reports(world.now)))
    if any(name.startswith("g-") for name in world.running):
        raise SystemExit("a gang that was meant to wait has started")
    return len(members), first, sum(later) / seconds, max(later), sum(reports) / seconds, max(reports)


def backlogs():
    """By name, the keywords for the pod with each index."""
    return {
        "all alike": lambda index: {"cpu": 41},
        "different sizes": lambda index: {"cpu": f"{41_000 + index}m"},
        "different sizes, larger than any node": lambda index: {"cpu": f"{65_000 + index}m"},
        "different sizes, for a full pool": lambda index: {
            "cpu": f"{41_000 + index}m",
            "nodeSelector": {"pool": "p0"},
        },
    }


def time_reports(nodes, pods, keywords, rounds=10):
    world = half_full(nodes)
    if "nodeSelector" in keywords(0):
        world.delete("running1")  # So that there is room, but in the other pool.
    for index in range(pods):
        world.submit(f"waiting{index}", gpu=0, cycle=False, **keywords(index))
    times = []
    for second in range(rounds + 1):
        churn(world, second)
        times.append(cpu_ms(lambda: world.admission.group_reports(world.now)))
    return times[0], sum(times[1:]) / rounds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--pods", type=int, default=5000, help="how many wait in each backlog")
    parser.add_argument("--seconds", type=int, default=120, help="how long each gang waits")
    flags = parser.parse_args()
    for members in gangs(64).values():  # Compiles Numba's kernels, outside the timed runs.
        time_gang(64, members, 2)

    def rounded(figures):
        return (f"{figure:,.1f}" if isinstance(figure, float) else f"{figure:,}" for figure in figures)

    rows = [
        (name, *rounded(time_gang(flags.nodes, each, flags.seconds)))
        for name, each in gangs(flags.nodes).items()
    ]
    print_table(("Gang", "Pods", "First cycle, ms", "Each second", "Worst", "Each report", "Worst"), rows)
    rows = [
        (name, *rounded(time_reports(flags.nodes, flags.pods, each))) for name, each in backlogs().items()
    ]
    print_table((f"Backlog of {flags.pods:,}", "First report, ms", "Each later one"), rows)


if __name__ == "__main__":
    main()
