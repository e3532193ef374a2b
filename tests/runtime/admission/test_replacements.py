"""Members that are drained or evicted: how long their owner takes to make them again, and whether it will."""

import pytest

from tests.runtime.admission.world import HOUR, World, gpu_nodes, queue
from wattif.admission.actions import Cause
from wattif.admission.reason import Reason
from wattif.api import keys
from wattif.api.owners import job_backoff_seconds
from wattif.api.queue import Phase

restarts_or_not = pytest.mark.parametrize("restarts", [False, True])


def make(world, kind, *names):
    for name in names:
        world.submit(name, group="g", cycle=False)
        if kind:
            world.update(name, owner_kind=kind, owner_uid="owner")
    world.cycle()


def running_gang(size, kind="Job", least=None):
    world = World(*gpu_nodes(8), queue("default"))
    world.group("g", least or size)
    make(world, kind, *(f"m{index}" for index in range(size)))
    assert len(world.running) == size
    return world


def drain(world, *names, grace=30):
    for name in names:
        tracked = world.pods[name].owner_kind == "Job"
        world.update(name, terminating=True, grace_seconds=grace, job_tracked=tracked)
    world.cycle()


def stop(world, *names, phase="Failed"):
    world.finish(*names, phase=phase)
    world.delete(*names)


def restart(world, really=True):
    if really:
        world.save()
        world.restart()


def test_a_jobs_back_off_doubles_up_to_ten_minutes():
    assert list(map(job_backoff_seconds, (0, 1, 2, 4, 6, 7, 10**6))) == [0, 10, 20, 80, 320, 600, 600]


@restarts_or_not
def test_half_a_gang_outlasts_its_jobs_back_off_and_keeps_the_room(restarts):
    world, lost = running_gang(8), ("m0", "m1", "m2", "m3")
    drain(world, *lost)
    world.wait(30)
    stop(world, *lost)
    restart(world, restarts)
    assert "within 60s after its Job's back-off of up to 80s" in world.report("g").message
    world.wait(80)
    make(world, "Job", "r0", "r1", "r2", "r3")
    assert (len(world.running), world.evictions) == (8, [])


@restarts_or_not
@pytest.mark.parametrize(("kind", "back_off"), [("Job", 20), ("StatefulSet", 0), ("", 0)])
def test_the_timeout_counts_from_the_end_of_the_grace_period_and_the_back_off(kind, back_off, restarts):
    world = running_gang(4, kind)
    drain(world, "m0", "m1", grace=300)
    world.wait(200)
    stop(world, "m0", "m1")
    restart(world, restarts)
    world.wait(back_off + 59)
    assert world.evictions == []
    world.wait(2)
    assert world.evictions == [(["m2", "m3"], Cause.MEMBER_LOST)]


def test_a_member_that_never_stops_is_waited_for_only_through_its_grace_period():
    world = running_gang(2)
    drain(world, "m0", grace=30)
    world.wait(30 + 10 + 59)
    assert world.evictions == []
    world.wait(2)
    assert world.evictions == [(["m1"], Cause.MEMBER_LOST)]


@restarts_or_not
def test_earlier_losses_lengthen_the_wait(restarts):
    world = running_gang(8)
    stop(world, "m0", "m1", "m2", "m3")
    make(world, "Job", "r0", "r1", "r2", "r3")
    world.wait(HOUR)
    restart(world, restarts)
    stop(world, "m4")
    world.wait(160 + 59)
    assert world.evictions == []


def test_a_replacement_that_finds_no_room_gets_only_the_timeout():
    world = running_gang(8)
    stop(world, "m0", "m1", "m2", "m3", "m4", "m5", "m6")
    world.put(*gpu_nodes(1))
    world.wait(10)
    make(world, "Job", *(f"r{index}" for index in range(7)))
    world.wait(59)
    assert world.evictions == []
    world.wait(2)
    assert world.evictions == [(["m7"], Cause.MEMBER_LOST)]


@restarts_or_not
def test_a_gang_runs_on_without_a_member_that_its_job_counts_as_done(restarts):
    world = running_gang(3)
    drain(world, "m0")
    stop(world, "m0", phase="Succeeded")
    restart(world, restarts)
    assert world.report("g").reason is Reason.RUNNING
    world.wait(HOUR)
    world.finish("m1", "m2")
    status = world.report("g").status
    assert (status.phase, status.succeeded, world.evictions) == (Phase.COMPLETED, 3, [])


@restarts_or_not
def test_an_evicted_gang_comes_back_without_the_members_that_its_job_counts_as_done(restarts):
    world = running_gang(3)
    drain(world, "m0", "m1", "m2")
    stop(world, "m0", phase="Succeeded")
    stop(world, "m1", "m2")
    restart(world, restarts)
    make(world, "Job", "r1")
    world.wait(HOUR)
    assert world.running == []
    make(world, "Job", "r2")
    world.wait(5)
    assert world.running == ["r1", "r2"]


@pytest.mark.parametrize("kind", ["Job", "StatefulSet", "ReplicaSet"])
def test_members_that_exit_0_and_are_sure_to_be_made_again_stay_a_gang(kind):
    world, members = running_gang(3, kind), ("m0", "m1", "m2")
    drain(world, *members)
    for name in members:
        world.update(name, job_tracked=False)  # The Job has seen it terminate, and counted a failure.
    stop(world, *members, phase="Succeeded")
    make(world, kind, "r0", "r1")
    world.wait(HOUR)
    assert (world.running, world.report("g").status.succeeded) == ([], 0)
    make(world, kind, "r2")
    assert len(world.running) == 3


@restarts_or_not
def test_a_presumed_success_is_taken_back_when_the_job_makes_the_member_after_all(restarts):
    world = running_gang(3)
    drain(world, "m0", "m1", "m2")
    stop(world, "m0", phase="Succeeded")
    stop(world, "m1", "m2")
    restart(world, restarts)
    world.put(*gpu_nodes(2))
    make(world, "Job", "r0", "r1")
    world.wait(1)
    make(world, "Job", "r2")
    world.wait(HOUR)
    assert (world.running, world.report("g").status.succeeded) == ([], 0)


@pytest.mark.parametrize("kind", ["PyTorchJob", ""])
def test_of_another_owner_a_member_that_exits_0_is_waited_for_and_then_taken_as_done(kind):
    world = running_gang(8, kind)
    world.submit("rival")
    drain(world, "m0")
    stop(world, "m0", phase="Succeeded")
    world.wait(59)
    assert "carries on without them" in world.report("g").message
    assert "rival" not in world.running
    world.wait(2)
    assert (world.report("g").reason, len(world.running), world.evictions) == (Reason.RUNNING, 8, [])


@restarts_or_not
@pytest.mark.parametrize("made_again", [2, 3])
def test_another_owners_evicted_gang_starts_with_as_many_as_it_makes_again(made_again, restarts):
    world, members = running_gang(3, "PyTorchJob"), ("m0", "m1", "m2")
    drain(world, *members)
    stop(world, *members, phase="Succeeded")
    world.wait(HOUR)
    restart(world, restarts)
    for index in range(made_again):
        assert world.running == []
        make(world, "PyTorchJob", f"r{index}")
        world.wait(30)
    assert len(world.running) == (3 if made_again == 3 else 0)
    world.wait(31)
    assert len(world.running) == made_again


@pytest.mark.parametrize(("kind", "evicted"), [("Job", False), ("StatefulSet", True), ("", True)])
def test_a_member_that_went_while_the_operator_was_down_is_done_if_its_job_does_not_make_it(kind, evicted):
    world = running_gang(3, kind)
    world.save()
    del world.pods["m0"]
    world.restart()
    assert world.report("g").reason is Reason.MEMBER_LOST
    world.wait(HOUR)
    assert world.running == ([] if evicted else ["m1", "m2"])


def test_a_member_that_succeeds_by_itself_before_its_eviction_begins_is_done():
    world = running_gang(2)
    world.delete("m0")
    world.now += HOUR
    assert world.admission.cycle(world.now).evictions
    world.finish("m1")
    make(world, "Job", "r0")
    assert world.running == ["r0"]


def test_a_group_whose_pods_are_gone_does_not_count_as_waiting():
    world = World(*gpu_nodes(1), queue("default"))
    world.submit("g", members=2)
    assert world.standing("default").pending == 1
    world.delete("g-0", "g-1")
    assert world.standing("default").pending == 0


def test_a_group_that_is_being_made_is_called_missing_only_when_it_is_overdue():
    world = World(*gpu_nodes(1), queue("default"))
    world.submit("p", group="g", annotations={keys.MIN_MEMBER: "1"}, cycle=False)
    admission = world.admission
    actions = admission.cycle(world.now)
    assert world.report("p").reason is Reason.MAKING_GROUP
    assert admission.cycle(actions.wake_at).new_groups == actions.new_groups != []
    assert world.report("p").reason is Reason.NO_GROUP
