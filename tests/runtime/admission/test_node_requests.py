"""A queue asks an autoscaler for no more than its capability."""

import pytest

from tests.runtime.admission.world import World, gpu_nodes, queue
from wattif.admission.autoscaling import PROVISION_SECONDS
from wattif.api.resources import GPU


def shown(world):
    return sorted(name for name, pod in world.pods.items() if not (pod.gates or pod.admitted))


@pytest.mark.parametrize("nodes", [[], [0], [1]], ids=["no nodes", "no cards", "too few cards"])
@pytest.mark.parametrize("capped", ["team", "top"])
def test_also_where_no_node_could_take_the_pods(nodes, capped):
    limits = {name: {"capability": {GPU: 6}} if name == capped else {} for name in ("team", "top")}
    world = World(
        *gpu_nodes(*nodes), queue("top", **limits["top"]), queue("team", parent="top", **limits["team"])
    )
    for index in range(50):
        world.submit(f"p{index:02}", gpu=2, queue="team", memory=f"{1000 + index}Mi")
    world.wait(4 * PROVISION_SECONDS)
    assert shown(world) == ["p00", "p01", "p02"]


def test_pods_that_come_to_be_ahead_add_nothing_to_what_was_asked():
    world = World(queue("team", capability={GPU: 4}))
    for index in range(6):
        world.submit(f"p{index}", gpu=2, queue="team", priority=index)
    assert shown(world) == ["p0", "p1"]
    world.restart()
    assert shown(world) == ["p0", "p1"]
    world.delete("p0")
    assert shown(world) == ["p1", "p5"]


def test_an_ask_that_no_autoscaler_answers_stops_only_those_that_need_such_nodes():
    world = World(queue("team", capability={GPU: 16}))
    world.submit("a-huge", gpu=16, queue="team")
    world.submit("b-huge", gpu=16, queue="team")
    world.submit("small", queue="team")
    assert shown(world) == ["a-huge"]
    world.wait(PROVISION_SECONDS)
    assert shown(world) == ["a-huge", "small"]


def test_thousands_of_impossible_sizes_neither_all_lose_their_gate_nor_hide_a_possible_pod():
    world = World(*gpu_nodes(1))
    world.submit("running")
    for index in range(1000):
        world.submit(f"a{index:04}", gpu=9, memory=f"{1000 + index}Mi", cycle=False)
    world.submit("possible")
    assert "possible" in shown(world)
    assert len(shown(world)) < 100
