"""A workload's way through its states, and the examples of docs/queues.md."""

from tests import builders
from tests.runtime.admission.world import World, gpu_nodes, queue
from wattif.admission.actions import Cause
from wattif.admission.workload.pod_sets import Gang
from wattif.admission.workload.state import WorkloadState
from wattif.api.resources import GPU


def state(world, name):
    return world.admission._workloads.by_group["default", name].state


def test_a_gang_goes_through_every_state():
    world = World(*gpu_nodes(4), grace=True)
    world.submit("low", gpu=4)
    world.group("job", 2)
    seen = [state(world, "job")]
    for step in (
        lambda: world.submit("first", gpu=2, group="job"),
        lambda: world.submit("second", gpu=2, group="job"),
        lambda: (
            world.delete("first", "second"),
            world.submit("job", gpu=2, members=2, group="job", priority=9),
        ),
        lambda: world.delete("low"),
        lambda: world.delete("job-0"),
        lambda: world.submit("replacement", gpu=2, group="job", priority=9),
        lambda: world.finish("job-1", "replacement"),
    ):
        step()
        seen.append(state(world, "job"))
    names = "IDLE BLOCKED PENDING PREEMPTING ADMITTED INCOMPLETE ADMITTED IDLE"
    assert seen == [WorkloadState[name] for name in names.split()]


def test_a_gang_is_pod_sets_of_like_pods():
    pods = [builders.pod("launcher", cpu="1"), *(builders.pod(f"worker-{i}", gpu=8) for i in range(3))]
    gang = Gang(pods)
    assert [pod_set.pods for pod_set in gang.pod_sets] == [pods[:1], pods[1:]]
    assert (gang.requests[GPU], gang.requests["pods"]) == (24, 4)


def two_equal_queues():
    return World(*gpu_nodes(4, 4), queue("a", deserved={GPU: 4}), queue("b", deserved={GPU: 4}))


def test_reclaim_takes_the_borrowers_newer_job_whatever_its_priority():
    world = two_equal_queues()
    world.submit("older", gpu=4, queue="b", priority=100)
    world.wait(10)
    world.submit("newer", gpu=4, queue="b", priority=100)
    world.submit("waiting", gpu=4, queue="a")
    assert world.evictions == [(["newer"], Cause.RECLAIMED)]


def test_a_borrower_preempts_in_its_own_queue_and_spares_one_within_deserved():
    world = two_equal_queues()
    world.submit("of-a", gpu=4, queue="a")
    world.wait(10)
    world.submit("of-b", gpu=4, queue="b")
    world.submit("waiting", gpu=4, queue="a", priority=100)
    assert world.evictions == [(["of-a"], Cause.PREEMPTED)]
