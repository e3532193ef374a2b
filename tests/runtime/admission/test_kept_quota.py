"""Quota is kept for a starving workload only where that helps it."""

import pytest

from tests.runtime.admission.world import HOUR, World, gpu_nodes, queue
from wattif.api.resources import GPU


def behind(owner_kind, large_gpus=4):
    world = World(*gpu_nodes(8, 8), queue("q", capability={GPU: 6}))
    world.submit("first", gpu=4, queue="q", cycle=False)
    world.update("first", owner_kind=owner_kind)
    world.submit("large", gpu=large_gpus, queue="q")
    world.wait(HOUR)
    world.submit("small", queue="q")
    return world


@pytest.mark.parametrize(("owner_kind", "running"), [("ReplicaSet", ["first", "small"]), ("Job", ["first"])])
def test_none_is_kept_behind_pods_that_are_not_expected_to_end(owner_kind, running):
    assert behind(owner_kind).running == running


def test_it_is_let_go_without_any_event_once_the_pod_in_the_way_has_run_too_long():
    world = behind("Job")
    world.wait(6 * 24 * HOUR)
    assert world.running == ["first"]
    world.wait(8 * 24 * HOUR)
    assert world.running == ["first", "small"]


@pytest.mark.parametrize(("gpus", "starts"), [(2, True), (3, False)])
def test_a_parent_keeps_only_what_the_childs_own_capability_will_not_free(gpus, starts):
    queues = (queue("red", parent="top", capability={GPU: 6}), queue("blue", parent="top"))
    world = World(*gpu_nodes(8, 8), queue("top", capability={GPU: 12}), *queues)
    world.submit("red", gpu=4, queue="red")
    world.submit("blue", gpu=4, queue="blue")
    world.submit("large", gpu=6, queue="red")
    world.wait(HOUR)
    world.submit("small", gpu=gpus, queue="blue")
    assert ("small" in world.running) == starts
    world.finish("red")
    assert "large" in world.running
