"""Random queues, gangs, losses and restarts. Each seed is one story, checked after every step."""

import random
from collections import Counter

import pytest

from tests.runtime.admission.world import World, gpu_nodes, queue
from wattif.admission.actions import Cause
from wattif.admission.workload.state import WorkloadState
from wattif.api.objects import PriorityClass
from wattif.api.queue import PodGroup
from wattif.api.resources import GPU

CARDS = 4
CEILINGS = {"a": 8, "bc": 9}


def make_world(rng):
    wait = rng.choice(["0s", "5m", "30m"])
    return World(
        *gpu_nodes(*[CARDS] * 3),
        PriorityClass("high", 10),
        queue("a", capability={GPU: 8}, deserved={GPU: rng.randint(0, 6)}, holdRoomAfter=wait),
        queue("p", capability={GPU: 9}, deserved={GPU: rng.randint(0, 6)}),
        queue("b", parent="p", weight=2, holdRoomAfter=wait, deserved={GPU: rng.randint(0, 3)}),
        queue("c", parent="p", priorityClassName="high", penalty={"perRun": 4, "recreate": True}),
        queue("d", holdRoomAfter=wait),
        grace=rng.random() < 0.5,
    )


def check(world, jobs):
    running = [world.pods[name] for name in world.running]
    on_node, in_queue = Counter(), Counter()
    for pod in running:
        on_node[pod.node_name] += pod.requests[GPU]
        in_queue[pod.queue] += pod.requests[GPU]
    assert max(on_node.values(), default=0) <= CARDS
    for names, ceiling in CEILINGS.items():
        assert sum(in_queue[name] for name in names) <= ceiling
    for name, present in Counter(pod.group for pod in running if not pod.terminating).items():
        assert present == jobs[name]["members"]
    held = {pod.name: node for pod, node in world.admission.cluster.holds.values()}
    assert held == world.held
    check_states(world)


def check_states(world):
    """Each workload's state agrees with what its pods show, and with the lists that the cycle goes by."""
    cycle = world.admission._cycle
    for workload in cycle.reconciler.workloads.by_serial.values():
        pods = [pod for pod in world.pods.values() if pod.group == workload.name]
        runs = any(pod.node_name and not (pod.terminating or pod.finished) for pod in pods)
        waits = any(not pod.node_name for pod in pods)
        waiting = {WorkloadState.BLOCKED, WorkloadState.PENDING, WorkloadState.PREEMPTING}
        assert workload.state in (
            waiting if waits else {WorkloadState.ADMITTED if runs else WorkloadState.IDLE}
        )
        assert (workload in cycle.pending.entries) == (workload.state is WorkloadState.PENDING)
        assert workload not in cycle.states.incomplete


def replace_evicted(world, jobs):
    """As a controller would, once the old pods have gone."""
    for name, options in jobs.items():
        if not any(pod.group == name for pod in world.pods.values()):
            world.submit(name, group=name, **options)


def end_one(world, jobs, rng):
    if leaving := [name for name, pod in world.pods.items() if pod.terminating]:
        world.delete(rng.choice(leaving))
    elif world.running:
        job = world.pods[rng.choice(world.running)].group
        members = [name for name, pod in world.pods.items() if pod.group == job]
        world.finish(*members)
        world.delete(*members)
        world.remove(PodGroup, job)
        del jobs[job]


@pytest.mark.parametrize("seed", range(25))
def test_nothing_is_overfull_split_or_over_quota_and_every_job_runs(seed):
    rng = random.Random(seed)
    world, jobs = make_world(rng), {}
    for step in range(1500):
        if step >= 80 and not jobs:
            break
        if step < 80 and rng.random() < 0.55:
            gpu, members = rng.choice([(1, 1), (1, 1), (2, 1), (4, 1), (1, 3), (2, 3), (4, 2), (3, 2)])
            estimate = rng.choice([{}, {"wattif.dev/expected-duration": rng.choice(["5m", "2h"])}])
            jobs[f"j{step}"] = {
                "gpu": gpu,
                "members": members,
                "queue": rng.choice("abcd"),
                "priority": rng.choice([0, 0, 0, 5, 20]),
                "annotations": estimate,
            }
            world.group(f"j{step}", members)
        else:
            end_one(world, jobs, rng)
        replace_evicted(world, jobs)
        if rng.random() < 0.05:
            if rng.random() < 0.7:
                world.save()
            world.restart()
        check(world, jobs)
        world.wait(rng.choice([0, 1, 100, 900]))
        check(world, jobs)
    assert jobs == {}
    assert {cause for _, cause in world.evictions} <= {Cause.PREEMPTED, Cause.RECLAIMED}
    assert not list(world.admission.cluster.placements())
    assert all(not report.allocated for report in world.admission.queue_reports(world.now))
