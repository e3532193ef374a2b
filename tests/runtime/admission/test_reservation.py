import pytest
from msgspec.structs import replace

from tests.runtime.admission.world import HOUR, World, gpu_nodes, queue
from wattif.admission.reason import Reason
from wattif.api import keys
from wattif.api.resources import GPU


def lasting(duration):
    return {"annotations": {keys.EXPECTED_DURATION: duration}}


@pytest.mark.parametrize(
    ("cards", "spec", "small_queue"), [(4, {}, "q"), (4, {}, "favoured"), (64, {"capability": {GPU: 4}}, "q")]
)
def test_a_large_group_gets_its_turn_against_a_stream_of_small_ones(cards, spec, small_queue):
    world = World(*gpu_nodes(cards), queue("q", **spec), queue("favoured", weight=1000))
    world.submit("earlier", queue="q")
    for index in range(3):
        world.submit(f"small{index}", queue=small_queue)
    world.submit("large", gpu=2, members=2, queue="q")
    for index in range(3, 9):
        world.wait(600)
        world.submit(f"small{index}", queue=small_queue)
        world.finish(min(world.running))
    assert world.running == ["large-0", "large-1"]


def test_room_is_held_after_the_queues_wait_and_across_a_restart():
    world = World(*gpu_nodes(2), queue("q", holdRoomAfter="5m"))
    world.submit("small")
    world.submit("large", gpu=2, queue="q")
    world.wait(299)
    assert world.held == {}
    world.wait(1)
    assert world.held == {"large": "n1"}
    world.restart()
    world.submit("another")
    assert world.report("large").reason is Reason.HOLDING
    assert (
        world.report("another").message == "it fits on no node: node(s) had their room held for queued pods"
    )
    world.delete("large")
    assert world.running == ["another", "small"]


@pytest.mark.parametrize("owner", ["DaemonSet", "ReplicaSet"])
def test_no_room_is_held_behind_a_pod_that_will_never_end(owner):
    world = World(*gpu_nodes(2))
    world.submit("agent", queue="", nodeName="n1")
    world.pods["agent"] = replace(world.pods["agent"], owner_kind=owner)
    world.restart()
    world.submit("large", gpu=2)
    world.wait(HOUR)
    assert world.held == {}


def test_a_closed_queue_gives_up_its_held_room():
    world = World(*gpu_nodes(2), queue("q", holdRoomAfter=0))
    world.submit("small")
    world.submit("large", gpu=2, queue="q")
    world.submit("another")
    world.put(queue("q", state="Closed"))
    assert (world.held, world.running) == ({}, ["another", "small"])


def test_room_is_held_on_the_node_that_is_free_soonest():
    world = World(*gpu_nodes(2, 2))
    world.submit("slow", **lasting("9h"))
    world.submit("quick", **lasting("2h"))
    world.submit("large", gpu=2)
    world.wait(HOUR)
    assert world.held == {"large": world.pods["quick"].node_name}


@pytest.mark.parametrize(
    ("blocker", "candidate", "backfills"),
    [
        (lasting("2h"), lasting("1h"), True),
        (lasting("2h"), lasting("61m"), False),
        (lasting("2h"), {}, False),
        ({}, lasting("1s"), False),
    ],
)
def test_only_a_group_that_will_not_delay_the_holder_backfills(blocker, candidate, backfills):
    world = World(*gpu_nodes(2))
    world.submit("blocker", **blocker)
    world.submit("large", gpu=2)
    world.wait(HOUR)
    world.submit("ahead-but-long", **lasting("9h"))
    world.submit("candidate", **candidate)
    assert world.running == ["blocker", "candidate"][: 1 + backfills]
    assert world.held == {"large": "n1"}


def test_backfill_follows_a_blocker_that_ends_early():
    world = World(*gpu_nodes(3))
    world.submit("long", **lasting("9h"))
    world.submit("short", **lasting("2h"))
    world.submit("large", gpu=3)
    world.wait(HOUR)
    world.finish("long")
    world.submit("candidate", **lasting("3h"))
    assert world.running == ["short"]


def test_held_room_goes_to_an_equal_that_is_ahead_in_line():
    world = World(*gpu_nodes(2), queue("heavy"), queue("light"))
    world.submit("first", gpu=2, queue="heavy")
    world.submit("second", gpu=2, queue="heavy")
    world.wait(HOUR)
    assert world.held == {"second": "n1"}
    world.submit("late", gpu=2, queue="light")
    world.finish("first")
    assert world.running == ["late"]


def test_a_pod_that_could_preempt_the_holder_takes_its_room():
    world = World(*gpu_nodes(2))
    world.submit("small")
    world.submit("large", gpu=2)
    world.wait(HOUR)
    world.submit("urgent", priority=10)
    assert (world.running, world.evictions) == (["small", "urgent"], [])


def ungated(world):
    return sorted(name for name, pod in world.pods.items() if not (pod.gates or pod.admitted))


def test_the_first_few_that_lack_only_room_are_shown_to_the_autoscaler():
    world = World(*gpu_nodes(1), queue("shy", requestNodes=False), queue("capped", capability={GPU: 2}))
    world.submit("running")
    for index in range(7):
        world.submit(f"a-huge{index}", gpu=9)
        world.submit(f"b-shy{index}", queue="shy")
        world.submit(f"c-capped{index}", queue="capped", cycle=False)
        world.submit(f"d{index}", cycle=False)
    world.cycle()
    shown = ungated(world)
    assert [sum(name.startswith(letter) for name in shown) for letter in "abcd"] == [5, 0, 2, 3]


@pytest.mark.parametrize(("nodes", "shown"), [(1, 5), (9, 9), (70, 64)])
def test_a_larger_cluster_shows_more_groups(nodes, shown):
    world = World(*gpu_nodes(*[1] * nodes))
    for index in range(nodes + 70):
        world.submit(f"p{index}", cycle=False)
    world.cycle()
    assert len(ungated(world)) == shown


def test_a_pod_larger_than_any_node_says_so_and_starts_when_one_comes():
    world = World(*gpu_nodes(4))
    world.submit("huge", gpu=8)
    report = world.report("huge")
    assert report.reason is Reason.TOO_LARGE
    assert (
        report.message
        == f"pod huge is larger than any node: it requests 8 {GPU}, and no node has more than 4"
    )
    world.put(*gpu_nodes(4, 8))
    assert world.running == ["huge"]


def test_a_gang_is_shown_to_the_autoscaler_when_there_are_no_nodes():
    world = World()
    world.submit("job", members=2)
    assert ungated(world) == ["job-0", "job-1"]
    assert world.report("job").message == "the cluster has no nodes"
