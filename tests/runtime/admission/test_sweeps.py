"""A sweep through a backlog that keeps failing comes to an end, whatever goes on beside it."""

import pytest

from tests import builders
from tests.runtime.admission.test_backlog import ONE_PER_NODE
from tests.runtime.admission.world import World, gpu_nodes, queue
from wattif.admission.pending import budget

SOLO = {"labels": {"app": "solo"}, "affinity": ONE_PER_NODE}


@pytest.fixture(autouse=True)
def one_failure_in_each_cycle(monkeypatch):
    monkeypatch.setattr(budget, "MAX_FAILED_STEPS", 1)


def add_backlog(world, count, queue="default", priority=5):
    """Each has room by arithmetic, and fails on its anti-affinity to a pod that it can't evict."""
    if "first" not in world.pods:
        world.submit("first", queue="", gpu=0, nodeName="n1", priority=99, cycle=False, **SOLO)
    for index in range(count):
        options = SOLO | {"memory": f"{1000 + index}Mi", "priority": priority}
        world.submit(f"{queue}-{priority}-{index}", gpu=0, queue=queue, cycle=False, **options)


def settles(world, between=lambda: None, rounds=30):
    for _ in range(rounds):
        between()
        if world.admission.cycle(world.now).wake_at > world.now:
            return True
    return False


def test_it_ends_though_replay_stops_each_round_early_for_a_plain_pod():
    world = World(*gpu_nodes(8), request_nodes=False)
    add_backlog(world, 1, queue="default", priority=9)
    add_backlog(world, 5)
    assert settles(world, lambda: world.admission.cycle(world.now, min_priority=9))


def test_it_ends_though_a_scheduler_makes_trials_between_its_cycles():
    world = World(*gpu_nodes(8), request_nodes=False)
    add_backlog(world, 5)

    def trial():
        with world.admission.cluster.trial():
            world.admission.cluster.place(builders.pod("tried"), "n1")

    assert settles(world, trial)


def test_it_ends_though_a_lost_members_replacement_fails_in_each_cycle():
    world = World(*gpu_nodes(8), request_nodes=False)
    world.submit("gang", members=2, priority=9)
    world.delete("gang-1")
    add_backlog(world, 5)
    world.submit("replacement", group="gang", priority=9, cycle=False, **SOLO)
    assert settles(world)
    assert world.report("gang").reason == "MemberLost"


def test_sweeps_of_different_lengths_end_with_the_longest():
    world = World(*gpu_nodes(8), *(queue(f"q{count}") for count in (5, 7, 9)), request_nodes=False)
    world.submit("low", gpu=0)
    for count in (5, 7, 9):
        add_backlog(world, count, queue=f"q{count}")
    assert settles(world, rounds=10)


def test_a_preemptor_at_the_head_of_a_sweep_is_woken_once_its_victim_has_started():
    world = World(*gpu_nodes(8), request_nodes=False)
    world.submit("victim", gpu=8)
    world.submit("urgent", gpu=8, priority=9, cycle=False)
    add_backlog(world, 5)
    world.cycle()
    world.wait(2)
    assert "urgent" in world.running
