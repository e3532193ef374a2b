"""A group's name that is used again."""

import pytest

from tests.runtime.admission.world import World, gpu_nodes, queue
from wattif.api import keys
from wattif.api.queue import Phase, PodGroup


def charging_world():
    penalty = {"perRun": 100, "halfLife": "100000h"}
    return World(*gpu_nodes(4), queue("q", penalty=penalty), queue("other"))


def submit(world, job, *indexes, size=2, queue="q"):
    for index in indexes:
        name, annotations = f"{job}-{index}", {keys.MIN_MEMBER: str(size)}
        world.submit(name, queue=queue, group="g", annotations=annotations, owner=job)


def complete(world):
    world.finish("first-0", "first-1")


def fail(world):
    world.finish("first-0")
    world.finish("first-1", phase="Failed")


def fail_and_delete(world):
    fail(world)
    world.delete("first-0", "first-1")


def delete_halfway(world):
    world.finish("first-0")
    world.delete("first-0", "first-1")


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("ending", [complete, fail, fail_and_delete, delete_halfway])
def test_another_jobs_pods_are_a_gang_again_and_are_charged_again(ending, restarts):
    world = charging_world()
    submit(world, "first", 0, 1)
    ending(world)
    world.wait(10)
    submit(world, "second", 0)
    if restarts:
        world.save()
        world.restart()
    assert world.running == []
    submit(world, "second", 1)
    assert world.running == ["second-0", "second-1"]
    assert round(world.standing("q").penalty) == 200

    world.finish("second-0", "second-1")
    world.delete(*world.pods)
    status = world.report("g").status
    assert (status.phase, status.succeeded, status.succeeded_deleted) == (Phase.COMPLETED, 2, 2)


@pytest.mark.parametrize("ending", [complete, fail, fail_and_delete, delete_halfway])
def test_the_same_jobs_next_pod_carries_on_the_run(ending):
    world = charging_world()
    submit(world, "first", 0, 1)
    ending(world)
    submit(world, "first", 2)
    assert world.running == ["first-2"]
    assert round(world.standing("q").penalty) == 100


def test_a_restart_does_not_count_the_successes_of_a_deleted_namesake():
    world = World(*gpu_nodes(4))
    world.submit("job", members=2)
    world.finish("job-0", "job-1")
    world.wait(10)
    world.group("job", 2)
    world.submit("new-0", group="job")
    world.save()
    world.restart()
    assert world.running == []


def test_a_made_group_follows_a_job_that_is_submitted_again_with_fewer_members():
    world = charging_world()
    submit(world, "first", *range(8), size=8)
    world.delete(*world.pods)
    submit(world, "second", 0, 1)
    assert world.running == ["second-0", "second-1"]


def test_a_made_group_follows_a_job_that_is_submitted_again_larger_and_in_another_queue():
    world = charging_world()
    submit(world, "first", 0, 1)
    complete(world)
    submit(world, "second", 0, 1, size=3)
    assert world.running == []
    world.delete("second-0", "second-1")
    submit(world, "third", 0, 1, 2, size=3, queue="other")
    assert len(world.running) == 3
    assert (world.objects[PodGroup, "g"].queue, world.standing("q").allocated) == ("other", {})


def test_members_that_disagree_do_not_have_their_group_made_over_and_over():
    world = charging_world()
    world.submit("a", queue="q", group="g", annotations={keys.MIN_MEMBER: "2"}, cycle=False)
    world.submit("b", queue="other", group="g", annotations={keys.MIN_MEMBER: "3"})
    assert world.report("g").message == "it has 2 of its 3 members"
