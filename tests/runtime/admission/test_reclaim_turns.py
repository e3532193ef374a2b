"""When a workload that could evict gets its turn, and when it is spared a search that would fail."""

import pytest

from tests import builders
from tests.runtime.admission.world import HOUR, World, gpu_nodes, queue
from wattif.admission.preemption.preemptor import Preemptor
from wattif.api import keys
from wattif.api.resources import GPU


def test_an_owner_reclaims_as_soon_as_an_admission_makes_the_other_queue_a_borrower():
    world = World(*gpu_nodes(8), queue("owner", deserved={GPU: 4}), queue("guest", deserved={GPU: 5}))
    world.submit("large", gpu=5, queue="guest")
    world.wait(10)
    world.submit("train", gpu=4, queue="owner")
    world.wait(10)
    assert world.running == ["large"]
    world.submit("small", gpu=1, queue="guest")
    assert world.running == ["small", "train"]


def test_a_pod_is_not_admitted_just_before_the_pod_group_of_a_gang_that_would_evict_it_is_made():
    world = World(*gpu_nodes(8))
    world.submit("lone", gpu=8, cycle=False)
    world.submit("gang", gpu=4, members=2, group="gang", priority=9, annotations={keys.MIN_MEMBER: "2"})
    world.wait(10)
    assert (world.running, world.evictions) == (["gang-0", "gang-1"], [])


def test_no_victims_are_sought_for_a_backlog_that_would_borrow_what_it_lacks(monkeypatch):
    owner = queue("owner", deserved={"cpu": "32", "memory": "10Gi"})
    world = World(builders.node("n", cpu=64, memory="64Gi"), owner, queue("guest"), request_nodes=False)
    world.submit("guest", gpu=0, cpu=60, memory="60Gi", queue="guest")
    world.wait(10)
    searches, find = [], Preemptor.find
    monkeypatch.setattr(Preemptor, "find", lambda *a, **k: searches.append(a[1].name) or find(*a, **k))
    for index in range(200):
        world.submit(f"p{index}", gpu=0, memory=f"{20_000 + index}Mi", queue="owner", cycle=False)
    world.submit("within", gpu=0, cpu=8, queue="owner", cycle=False)
    world.admission.cycle(world.now)
    assert searches == ["within"]


def test_no_one_is_evicted_for_min_resources_from_a_node_that_the_gang_can_do_without():
    world = World(*gpu_nodes(2, 4))
    world.submit("large", gpu=4)
    world.wait(10)
    world.submit("small", gpu=2)
    world.wait(10)
    world.group("high", 2, minResources={GPU: 6})
    world.submit("high", gpu=2, members=2, group="high", priority=9)
    assert world.evictions == []


@pytest.mark.parametrize(("priority", "running"), [(9, ["second", "victim"]), (0, ["first"])])
def test_a_later_turn_admits_a_pod_that_repels_the_preemptor(priority, running):
    """The victim stays, unless the preemptor can evict that pod too."""
    zone = {"topology.kubernetes.io/zone": "a"}
    world = World(builders.node("n1", gpu=8, labels=zone), builders.node("n2", labels=zone))
    world.submit("victim", gpu=8)
    world.wait(10)
    term = {"topologyKey": "topology.kubernetes.io/zone", "labelSelector": {"matchLabels": {"app": "x"}}}
    shy = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    world.submit("first", gpu=8, priority=9, labels={"app": "x"}, cycle=False)
    world.submit("second", gpu=0, priority=priority, affinity=shy)
    world.wait(10)
    assert world.running == running


def test_a_victim_stays_if_the_preemptors_quota_ends_a_hold_on_room_that_it_can_use():
    world = World(*gpu_nodes(8, 8), queue("q", capability={GPU: 12}))
    world.submit("fixed", gpu=4, priority=99, nodeSelector={keys.HOSTNAME: "n2"})
    for name in ("low-0", "low-1"):
        world.submit(name, gpu=4, nodeSelector={keys.HOSTNAME: "n1"})
    world.submit("starving", gpu=8, queue="q", priority=5, nodeSelector={keys.HOSTNAME: "n2"})
    world.wait(HOUR)
    assert world.held == {"starving": "n2"}
    world.submit("gang", gpu=4, members=2, queue="q", priority=5)
    assert {"gang-0", "gang-1"} <= set(world.running)
    assert len(world.evictions) == 1


def test_two_preemptors_that_repel_each_other_do_not_both_clear_one_node():
    world = World(*gpu_nodes(8))
    world.submit("low-0", gpu=4)
    world.submit("low-1", gpu=4)
    world.wait(10)
    term = {"topologyKey": keys.HOSTNAME, "labelSelector": {"matchLabels": {"app": "x"}}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    for name in "ab":
        world.submit(name, gpu=4, priority=9, labels={"app": "x"}, affinity=apart, cycle=False)
    world.cycle()
    world.wait(10)
    assert (world.running[0], len(world.running), len(world.evictions)) == ("a", 2, 1)
