import pytest
from msgspec.structs import replace

from tests.builders import node
from tests.runtime.admission.world import HOUR, World, gpu_nodes, queue
from wattif.admission.actions import Cause
from wattif.admission.reason import Reason
from wattif.api import keys
from wattif.api.failures import FailureCode, with_code
from wattif.api.node import Node
from wattif.api.queue import Phase, PodGroup
from wattif.api.resources import GPU


def test_a_gang_holds_everything_or_nothing():
    world = World(*gpu_nodes(8, 8))
    sizes = {f"job{i:02}": i % 7 + 2 for i in range(60)}
    for name, size in sizes.items():
        world.submit(name, members=size)
    while world.running:
        jobs = [name.partition("-")[0] for name in world.running]
        assert all(jobs.count(job) == sizes[job] for job in jobs)
        world.finish(*(name for name in world.running if name.startswith(jobs[0])))
    assert len(world.started) == sum(sizes.values())


def test_a_gang_that_fits_only_in_total_takes_nothing_and_blocks_no_one():
    world = World(*gpu_nodes(6, 2, 2, 2))
    world.submit("wide", gpu=4, members=3)
    world.wait(2 * HOUR)
    world.submit("small", gpu=6)
    assert (world.running, world.held) == (["small"], {})
    assert world.report("wide").message == (
        "its 3 pods don't all fit, even with every node empty: Insufficient nvidia.com/gpu"
    )


def test_members_of_different_sizes_are_packed_when_spreading_would_fail():
    world = World(node("a", cpu="6"), node("b", cpu="6"))
    world.group("job", 5)
    for index, cpu in enumerate([2, 2, 2, 3, 3]):
        world.submit(f"p{index}", gpu=0, cpu=cpu, group="job")
    assert len(world.running) == 5


@pytest.mark.parametrize("deleted", [False, True])
@pytest.mark.parametrize("restarted", [False, True])
def test_a_member_that_succeeded_still_counts(deleted, restarted):
    world = World(*gpu_nodes(4))
    world.submit("job", members=3)
    world.finish("job-0")
    if deleted:
        world.delete("job-0")
    if restarted:
        world.save()
        world.restart()
    world.wait(HOUR)
    assert (world.running, world.evictions) == (["job-1", "job-2"], [])
    world.finish("job-1", "job-2")
    status = world.report("job").status
    assert (status.phase, status.succeeded) == (Phase.COMPLETED, 3)


def test_a_pod_waits_for_its_group_and_for_the_other_members():
    world = World(*gpu_nodes(4))
    world.submit("a", group="job")
    assert world.report("a").reason is Reason.NO_GROUP
    world.group("job", 2)
    assert world.report("a").message == "it has 1 of its 2 members"
    world.submit("b", group="job")
    assert world.running == ["a", "b"]


def test_a_group_made_again_under_the_same_name_starts_afresh_whatever_the_order_of_events():
    world = World(*gpu_nodes(4))
    world.submit("job", members=2)
    world.finish("job-0", "job-1")
    old = world.objects[PodGroup, "job"]
    world.group("job", 2)
    world.admission.delete(old, world.now)
    world.submit("new-0", group="job")
    assert world.running == []
    world.delete("job-0", "job-1")
    world.submit("new-1", group="job")
    assert world.running == ["new-0", "new-1"]
    assert world.report("job").status.succeeded == 0


def test_completion_sticks_and_frees_the_quota():
    world = World(*gpu_nodes(8), queue("q", capability={GPU: 2}))
    world.submit("job", queue="q", members=2)
    world.finish("job-0", "job-1")
    world.delete("job-0", "job-1")
    world.save()
    world.restart()
    world.submit("next", gpu=2, queue="q")
    assert world.running == ["next"]
    assert world.report("job").status.phase is Phase.COMPLETED


def test_the_later_pods_of_a_job_join_its_finished_group_one_by_one():
    world = World(*gpu_nodes(4))
    world.submit("job", members=2)
    world.finish("job-0", "job-1")
    world.submit("job-2", group="job")
    assert world.running == ["job-2"]


def test_a_finished_group_that_is_used_again_is_a_gang_again():
    world = World(*gpu_nodes(4))
    world.submit("job", members=2)
    world.finish("job-0", "job-1")
    world.delete("job-0", "job-1")
    world.submit("again-0", group="job")
    assert world.running == []
    world.submit("again-1", group="job")
    assert world.running == ["again-0", "again-1"]


def test_a_group_fails_when_its_members_do():
    world = World(*gpu_nodes(4))
    world.submit("job", members=2)
    world.finish("job-0", "job-1", phase="Failed")
    status = world.report("job").status
    assert (status.phase, status.failed) == (Phase.FAILED, 2)


@pytest.mark.parametrize("ending", ["finish", "delete"])
def test_a_made_group_expires_and_its_usage_stays_with_the_queue(ending):
    world = World(*gpu_nodes(4), queue("q"))
    world.submit("step", queue="q", group="flow", annotations={keys.MIN_MEMBER: "1"})
    world.wait(HOUR)
    getattr(world, ending)("step")
    assert world.standing("q").allocated == {}
    world.wait(HOUR - 1)
    assert (PodGroup, "flow") in world.objects
    world.wait(2)
    assert (PodGroup, "flow") not in world.objects
    assert world.standing("q").share > 0


def test_a_group_with_no_ttl_is_kept():
    world = World(*gpu_nodes(4))
    world.submit("job", members=2)
    world.finish("job-0", "job-1")
    world.wait(1000 * HOUR)
    assert (PodGroup, "job") in world.objects


def test_members_beyond_the_minimum_start_as_room_allows():
    world = World(*gpu_nodes(3))
    world.group("job", 2)
    world.submit("job", members=4, group="job")
    assert world.running == ["job-0", "job-1", "job-2"]
    world.finish("job-0")
    assert "job-3" in world.running


@pytest.mark.parametrize(
    ("cards", "capability", "reason"), [(3, 8, Reason.NO_ROOM), (8, 3, Reason.QUOTA), (4, 4, Reason.RUNNING)]
)
def test_min_resources_must_be_free_in_the_cluster_and_in_the_queue(cards, capability, reason):
    world = World(*gpu_nodes(cards), queue("q", capability={GPU: capability}))
    world.group("spark", 1, queue="q", minResources={GPU: 4})
    world.submit("driver", group="spark")
    assert world.report("spark").reason is reason


def test_a_pod_behind_another_gate_keeps_its_gang_waiting():
    world = World(*gpu_nodes(4))
    world.submit("job", members=2, schedulingGates=[{"name": "example.com/data"}])
    assert world.report("job").reason is Reason.GATED
    for name in "job-0", "job-1":
        world.update(name, gates=(keys.GATE,))
    world.cycle()
    assert world.running == ["job-0", "job-1"]


def test_a_gang_whose_bind_is_refused_is_released_backs_off_and_says_why():
    world = World(*gpu_nodes(2), binds=False)
    world.submit("bad", members=2)
    world.submit("good", gpu=2)
    world.bind("bad-0")
    world.update("bad-1", refusal="denied by a webhook")
    world.wait(60)
    assert world.evictions == [(["bad-0"], Cause.BIND_TIMEOUT)]
    assert world.planned == {"good": "n1"}
    world.submit("bad-0", group="bad")
    report = world.report("bad")
    assert report.reason is Reason.BACKOFF
    assert report.message.endswith("pod bad-1 was not bound within 60s: denied by a webhook")


def test_pods_do_not_time_out_while_the_scheduler_works_through_a_burst():
    world = World(*gpu_nodes(8), binds=False)
    for index in range(4):
        world.submit(f"p{index}")
    for index in range(3):
        world.wait(50)
        world.bind(f"p{index}")
        world.cycle()
    world.wait(59)
    assert list(world.planned) == ["p3"]
    world.wait(1)
    assert world.report("p3").reason is Reason.BACKOFF


def test_the_back_off_doubles_and_outlives_a_restart():
    world = World(*gpu_nodes(2), binds=False)
    world.submit("bad", members=2)
    for seconds in 10, 20, 40:
        world.wait(60)
        world.save()
        world.restart()
        world.wait(seconds - 1)
        assert world.planned == {}
        world.wait(1)
        assert len(world.planned) == 2


def test_a_member_that_the_scheduler_refused_is_planned_elsewhere_next_time():
    world = World(*gpu_nodes(1, 1), binds=False)
    world.submit("job", members=2)
    assert world.planned == {"job-0": "n1", "job-1": "n2"}
    world.update("job-0", refusal=with_code("wattif: in any words", FailureCode.GANG_INCOMPLETE))
    world.update("job-1", refusal="volume node affinity conflict")
    world.wait(70)
    assert world.planned == {"job-0": "n2", "job-1": "n1"}


@pytest.mark.parametrize(("cards", "planned"), [((1, 1, 1), {"job-0": "n3", "job-1": "n2"}), ((1, 1), {})])
@pytest.mark.parametrize("spoiler", ["pod", "node"])
def test_a_spoiled_plan_is_mended_or_given_up_whole(spoiler, cards, planned):
    world = World(*gpu_nodes(*cards), binds=False)
    world.submit("job", members=2)
    if spoiler == "pod":
        world.submit("foreign", queue="", schedulerName="default-scheduler", nodeName="n1")
    else:
        world.remove(Node, "n1")
    assert world.planned == planned


def test_a_lost_members_room_and_quota_wait_for_its_replacement():
    world = World(*gpu_nodes(2), queue("q", capability={GPU: 2}))
    world.submit("job", queue="q", members=2)
    world.submit("rival")
    world.submit("sibling", queue="q")
    world.delete("job-1")
    world.wait(59)
    assert world.report("job").reason is Reason.MEMBER_LOST
    world.submit("job-1", queue="q", group="job")
    world.wait(HOUR)
    assert (world.running, world.evictions) == (["job-0", "job-1"], [])


def test_a_gang_that_stays_short_is_evicted_and_waits_again():
    world = World(*gpu_nodes(3))
    world.submit("job", members=3)
    world.submit("rival", gpu=3)
    world.finish("job-2", phase="Failed")
    world.wait(60)
    assert world.evictions == [(["job-0", "job-1"], Cause.MEMBER_LOST)]
    world.submit("again", members=3, group="job")
    world.finish("rival")
    assert world.running == ["again-0", "again-1", "again-2"]


def test_a_gang_that_was_half_marked_at_a_crash_is_finished_first():
    world = World(*gpu_nodes(2), binds=False)
    world.submit("job", members=2)
    world.submit("urgent", priority=10, preemptionPolicy="Never")
    world.update("job-1", admitted=False, planned_node="", gates=(keys.GATE,))
    world.restart()
    assert set(world.planned) == {"job-0", "job-1"}


def test_a_stale_watch_event_does_not_undo_an_admission():
    world = World(*gpu_nodes(1), binds=False)
    world.submit("a")
    world.submit("b")
    world.update("a", admitted=False, planned_node="", gates=(keys.GATE,))
    assert world.admission.cycle(world.now).plans == {}


def test_sidecars_count_against_room_and_quota():
    sidecar = {"name": "proxy", "restartPolicy": "Always", "resources": {"requests": {"cpu": "2"}}}
    world = World(node("a", cpu="4"), queue("q", capability={"cpu": 2}))
    for name, queue_name in ("first", "default"), ("second", "default"), ("capped", "q"):
        world.submit(name, gpu=0, queue=queue_name, initContainers=[sidecar])
    assert world.running == ["first"]
    assert world.report("second").message == "it fits on no node: Insufficient cpu"
    assert world.report("capped").message.startswith("3 more cpu would take queue q past its capability of 2")


def test_raising_the_size_of_a_running_gang_takes_no_one_past_the_capability():
    world = World(*gpu_nodes(8), queue("q", capability={GPU: 1}))
    world.group("job", 1)
    world.submit("job", queue="q", members=3, group="job")
    world.put(replace(world.objects[PodGroup, "job"], min_member=3))
    assert world.running == ["job-0"]
    world.delete("job-0")
    assert world.report("job").message == "it has 2 of its 3 members"
