"""The energy bound while nodes come, change and go."""

import random

import pytest

from tests.builders import node
from tests.sim.replays import job, replay
from wattif.api import keys
from wattif_sim.core.scenario import NodeEvent

HOUR = 3600


def curved(name, watts, cpu=4):
    return node(name, cpu, annotations={keys.CPU_WATTS: watts})


@pytest.mark.parametrize("had_a_node", [False, True])
def test_a_node_added_to_an_empty_cluster_is_in_the_bound_only_from_then(had_a_node):
    nodes = [curved("old", "0", cpu=0)] if had_a_node else []
    events = [NodeEvent(1, "remove", each.name) for each in nodes]
    events.append(NodeEvent(HOUR, "add", "new", curved("new", "1000")))
    summary, _ = replay(nodes, [job("x", 0, HOUR)], node_events=events)
    assert summary["energy_lower_bound_kwh"] == summary["energy_kwh"] == 1


@pytest.mark.parametrize("seed", range(30))
def test_no_run_falls_below_its_bound_whatever_happens_to_the_nodes(seed):
    rng, there, events = random.Random(seed), set(), []
    for time in sorted(rng.choice([0, 500, rng.uniform(0, 5000)]) for _ in range(12)):
        name = rng.choice("abc")
        watts = ",".join(str(rng.randrange(400)) for _ in range(rng.choice([1, 2, 11])))
        action = rng.choice(["update", "remove", "fail"]) if name in there else "add"
        there = there | {name} if action in ("add", "update") else there - {name}
        made = curved(name, watts, rng.choice([2, 8])) if name in there else None
        events.append(NodeEvent(time, action, name, made))
    events.append(NodeEvent(6000, "add", "last", curved("last", "100,200")))
    jobs = [job(f"j{index}", rng.uniform(0, 7000), rng.uniform(1, 2000)) for index in range(15)]
    summary, _ = replay([], jobs, node_events=events)
    assert 0 < summary["energy_lower_bound_kwh"] <= summary["energy_kwh"] + 1e-8
