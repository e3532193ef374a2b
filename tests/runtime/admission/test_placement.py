"""Gangs that a greedy pass would miss, where room is held for them, and what they are told."""

import pytest
from msgspec.structs import replace

from tests import builders
from tests.runtime.admission.pod_rules import affinity, apart, near, spread, term
from tests.runtime.admission.world import HOUR, World, gpu_nodes, queue
from wattif.admission.placement.diagnosis import STEPS_PER_ROUND
from wattif.admission.placement.search import SEARCH_STEPS
from wattif.admission.reason import Reason
from wattif.api.keys import EXPECTED_DURATION, HOSTNAME, ZONE
from wattif.api.node import Node
from wattif.api.resources import GPU
from wattif.api.types.kinds import parse_object

RING = {"labels": {"app": "ring"}, **near(app="ring")}


def zones(gpu=8, **counts):
    names = [(zone, f"{zone}{index}") for zone, count in counts.items() for index in range(1, count + 1)]
    return [builders.node(name, cpu=64, memory="512Gi", gpu=gpu, labels={ZONE: zone}) for zone, name in names]


def submit_gang(world, name, members, **common):
    """`members` has each one's keywords, by name."""
    world.group(name, len(members))
    for member, keywords in members.items():
        world.submit(member, group=name, cycle=False, **common | keywords)
    world.cycle()


def nodes_of(world, *names):
    return [world.pods[name].node_name for name in names]


def service(world, name, node, **options):
    world.submit(name, queue="", cycle=False, **options)
    world.update(name, node_name=node, owner_kind="ReplicaSet")


def placer_of(world):
    return world.admission._status.placer


# Finding nodes


def test_a_gang_takes_the_one_zone_that_has_room_among_hundreds():
    world = World(*zones(**{f"z{index:03}-": 3 for index in range(300)}, zz=4))
    world.submit("ring", gpu=8, members=4, **RING)
    assert sorted(nodes_of(world, *world.running)) == ["zz1", "zz2", "zz3", "zz4"]
    assert placer_of(world).steps < 20


def test_each_tied_set_of_one_gang_finds_a_zone_of_its_own():
    world = World(*zones(**{f"z{index:03}-": 1 + 2 * (index % 2) for index in range(200)}))
    members = {
        f"p{part}-{index}": {"labels": {"part": str(part)}, **near(part=str(part))}
        for part in range(100)
        for index in range(3)
    }
    submit_gang(world, "g", members, gpu=8)
    assert len(world.running) == 300


def test_a_chain_of_followers_is_placed_from_its_leader_on():
    world = World(*gpu_nodes(4, 7))
    members = {
        "last": {"gpu": 4, **near(HOSTNAME, role="middle")},
        "middle": {"gpu": 2, "labels": {"role": "middle"}, **near(HOSTNAME, role="leader")},
        "the-leader": {"gpu": 1, "labels": {"role": "leader"}},
    }
    submit_gang(world, "g", members)
    assert world.started == ["the-leader", "middle", "last"]
    assert nodes_of(world, *members) == ["n2"] * 3


def test_a_launcher_that_the_workers_select_goes_to_their_zone():
    """Else kube-scheduler, if it took the launcher first, would refuse the workers their planned nodes."""
    world = World(*zones(a=2, b=2))
    members = {"w0": {"gpu": 8, **RING}, "w1": {"gpu": 8, **RING}, "x": {"gpu": 0, "labels": RING["labels"]}}
    submit_gang(world, "g", members)
    assert len({node[0] for node in nodes_of(world, *members)}) == 1


def test_unlike_members_are_packed_where_largest_first_fails():
    world = World(*gpu_nodes(*[10] * 6))
    sizes = [4, 4, 3, 3, 3, 3] * 3
    submit_gang(world, "g", {f"p{index}": {"gpu": size} for index, size in enumerate(sizes)})
    assert len(world.running) == 18


def test_a_tied_gang_evicts_only_in_a_zone_that_it_can_use():
    world = World(*zones(a=1, b=2))
    for node in ("b1", "b2", "a1"):
        world.submit(f"on-{node}", gpu=8, nodeName=node)
    world.submit("ring", gpu=8, members=2, priority=9, **RING)
    assert world.running == ["on-a1", "ring-0", "ring-1"]


def test_a_replan_moves_the_followers_with_their_leader():
    world = World(*zones(a=2, b=2), binds=False)
    members = {"leader": {"labels": {"role": "leader"}}, "worker": near(role="leader")}
    submit_gang(world, "g", members, gpu=8)
    assert world.planned == {"leader": "a1", "worker": "a2"}
    world.remove(Node, "a1")
    assert sorted(world.planned.values()) == ["b1", "b2"]


# What it costs


@pytest.mark.parametrize(
    "members",
    [
        pytest.param([{"cpu": f"{33_000 + index}m"} for index in range(301)], id="unlike"),
        pytest.param([{"labels": {"a": "b"}, **apart(a="b")}] * 301, id="one to a node"),
        pytest.param([{"cpu": 64, **RING}] * 151, id="one zone"),
        pytest.param([{"cpu": f"{1 + index}m"} for index in range(300)] + [near(a="b")], id="no leader"),
    ],
)
def test_a_large_gang_that_does_not_fit_is_ruled_out_without_placing_a_pod(members):
    world = World(*zones(a=150, b=150))
    submit_gang(world, "g", {f"p{index}": each for index, each in enumerate(members)}, gpu=0)
    assert (world.running, world.report("g").reason) == ([], Reason.NO_ROOM)
    assert placer_of(world).steps == placer_of(world).empty.steps == 0


def hard_to_refute(world):
    """No node of 40 CPUs has room for four of these, which only trying shows."""
    world.put(*(builders.node(f"n{index}", cpu=40, memory="512Gi") for index in range(4)))
    sizes = [10_001 + 211 * index for index in range(12)] + [9_999]
    submit_gang(world, "g", {f"p{index}": {"cpu": f"{size}m"} for index, size in enumerate(sizes)}, gpu=0)


def test_running_out_of_steps_proves_nothing():
    world = World()
    hard_to_refute(world)
    assert SEARCH_STEPS <= placer_of(world).steps < SEARCH_STEPS + 100
    assert world.report("g").message == "no nodes were found for all its 13 pods: Insufficient cpu"


def test_a_gang_that_is_dear_to_try_rests_and_is_then_tried_with_no_further_event():
    world = World()
    hard_to_refute(world)
    steps = placer_of(world).steps
    for index in range(5):
        world.submit(f"small{index}", gpu=0, cpu="1m")
        world.delete(f"small{index}")
    world.put(builders.node("more", cpu=40))
    assert (placer_of(world).steps, world.running) == (steps, [])
    world.wait(20)
    assert len(world.running) == 13


def test_a_round_of_reports_takes_few_steps_however_many_gangs_wait():
    world = World(*zones(a=2, b=2))
    for node in ("a1", "b1"):
        world.submit(f"on-{node}", gpu=8, nodeName=node, queue="")
    for index in range(200):
        own = {"labels": {"job": str(index)}, **near(job=str(index))}
        world.submit(f"g{index:03}", gpu=8, members=2, cycle=False, **own)
    world.cycle()
    diagnoser, explained = world.admission._status._diagnoser, []
    for _ in range(10):
        before, reports = diagnoser.steps, world.admission.group_reports(world.now)
        assert diagnoser.steps - before < 3 * STEPS_PER_ROUND
        assert all(report.message.startswith("its 2 pods don't all fit") for report in reports)
        explained.append(sum(ZONE in report.message for report in reports))
    assert 0 < explained[0] < explained[-1] == 200


# Holding room


def test_room_is_held_in_the_one_zone_that_is_free_soonest():
    world = World(*zones(a=2, b=2))
    for node, hours in {"a2": 9, "b1": 2, "b2": 3}.items():
        world.submit(f"on-{node}", gpu=8, nodeName=node, annotations={EXPECTED_DURATION: f"{hours}h"})
        world.update(f"on-{node}", started=world.now)
    world.submit("ring", gpu=8, members=2, **RING)
    world.wait(HOUR)
    assert sorted(world.held.values()) == ["b1", "b2"]
    world.submit("later", gpu=8)
    assert nodes_of(world, "later") == ["a1"]


@pytest.mark.parametrize(
    ("stays", "waits"),
    [
        pytest.param({"labels": {"app": "db"}}, apart(app="db"), id="its anti-affinity"),
        pytest.param(apart(ZONE, app="job"), {"labels": {"app": "job"}}, id="the other's anti-affinity"),
        pytest.param({"labels": {"app": "x"}}, {"labels": {"app": "x"}, **spread(ZONE, app="x")}, id="skew"),
    ],
)
def test_no_room_is_held_where_a_pod_that_stays_keeps_it_out(stays, waits):
    world = World(*zones(a=1, b=1))
    service(world, "service", "a1", gpu=0, **stays)
    world.submit("busy", gpu=8, nodeName="b1")
    world.submit("waiting", gpu=8, **waits)
    world.wait(HOUR)
    assert world.held == {"waiting": "b1"}


@pytest.mark.parametrize(
    ("other", "waits"),
    [
        pytest.param({"labels": {"app": "db"}}, apart(ZONE, app="db"), id="its anti-affinity"),
        pytest.param(apart(ZONE, app="job"), {"labels": {"app": "job"}}, id="the other's anti-affinity"),
    ],
)
@pytest.mark.parametrize(("hours", "node"), [(2, "a1"), (9, "b1")])
def test_a_node_is_free_only_once_the_pod_that_keeps_it_out_has_ended(other, waits, hours, node):
    world = World(*zones(a=2, b=1))
    for name, on, lasts, options in ("other", "a2", hours, other), ("busy", "b1", 5, {}):
        world.submit(name, gpu=8, nodeName=on, annotations={EXPECTED_DURATION: f"{lasts}h"}, **options)
    world.submit("waiting", gpu=8, **waits)
    world.wait(HOUR)
    assert world.held == {"waiting": node}


def test_room_is_held_only_beside_the_pod_that_it_must_be_near():
    world = World(*zones(a=1, b=1))
    world.submit("busy", gpu=8, nodeName="b1")
    world.submit("follower", gpu=8, **near(app="db"))
    world.wait(HOUR)
    assert world.held == {}
    assert "every node empty" not in world.report("follower").message
    world.submit("db", gpu=0, nodeName="b1", labels={"app": "db"})
    assert world.held == {"follower": "b1"}
    world.delete("db")
    assert world.held == {}


def test_a_pod_that_comes_to_count_as_staying_ends_the_hold_beside_it():
    world = World(*zones(a=1))
    world.submit("old", gpu=0, labels={"app": "db"})
    world.submit("waiting", **apart(app="db"))
    world.wait(HOUR)
    assert world.held == {"waiting": "a1"}
    world.wait(30 * 24 * HOUR)
    assert world.held == {}


# Reasons


def test_a_gang_that_no_zone_can_hold_is_told_so_and_holds_nothing():
    world = World(*zones(a=2, b=2))
    world.submit("ring", gpu=8, members=3, **RING)
    world.wait(HOUR)
    assert world.held == {}
    assert world.report("ring").message == (
        "its 3 pods don't all fit, even with every node empty: "
        f"no one {ZONE} has room for the 3 pods that pod affinity keeps together"
    )


def test_a_large_gang_that_can_never_be_spread_evenly_is_told_so():
    world = World(*zones(a=1, b=50))
    world.submit("g", members=300, labels={"app": "g"}, **spread(ZONE, app="g"))
    message = world.report("g").message
    assert "even with every node empty" in message
    assert "topology spread" in message


def test_the_empty_cluster_knows_the_labels_of_namespaces():
    world = World(*gpu_nodes(8))
    selecting = term(HOSTNAME, app="x") | {"namespaceSelector": {"matchLabels": {"team": "a"}}}
    world.put(parse_object({"kind": "Namespace", "metadata": {"name": "default", "labels": {"team": "a"}}}))
    world.submit("g", members=2, labels={"app": "x"}, **affinity(apart=[selecting]))
    assert "even with every node empty" in world.report("g").message
    world.put(parse_object({"kind": "Namespace", "metadata": {"name": "default"}}))
    assert len(world.running) == 2


def test_a_job_that_is_larger_than_a_capability_is_told_so_before_all_else():
    world = World(*gpu_nodes(8), queue("p", capability={GPU: 4}), queue("q", parent="p", state="Closed"))
    world.submit("g", gpu=3, members=2, queue="q")
    report = world.report("g")
    assert report.reason is Reason.QUOTA
    assert (
        report.message == f"6 more {GPU} would take queue p past its capability of 4, so it can never start"
    )


def test_each_pod_that_is_too_large_is_named_in_its_own_message():
    world = World(*gpu_nodes(4))
    for name in ("first", "second"):
        world.submit(name, gpu=8)
    assert world.report("second").message.startswith("pod second is larger than any node")


def test_a_kept_message_goes_as_soon_as_it_is_untrue():
    world = World(*gpu_nodes(4))
    world.submit("cards", gpu=4)
    world.submit("cores", gpu=0, cpu=60)
    world.submit("waiting", gpu=1, cpu=8)
    assert world.report("waiting").message == f"it fits on no node: Insufficient cpu, Insufficient {GPU}"
    world.finish("cards")
    assert world.report("waiting").message == "it fits on no node: Insufficient cpu"


def test_a_resource_that_a_node_offers_only_later_is_found():
    (node,) = gpu_nodes(1)
    world = World(node)
    world.submit("g", members=2, gpu=0, overhead={"example.com/fpga": "1"})
    assert world.report("g").reason is Reason.TOO_LARGE
    world.put(replace(node, allocatable=type(node.allocatable)({**node.allocatable, "example.com/fpga": 2})))
    assert len(world.running) == 2
