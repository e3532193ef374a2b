import asyncio

import pytest

from tests.extender.cache import informer_of, pod_group, queued_pod, show
from tests.loops import on_loop
from wattif.api import keys
from wattif_extender import barrier as barrier_module
from wattif_extender.barrier import Barrier
from wattif_extender.errors import BindError, GangIncompleteError


def member(name, size=0, uid=None, phase=None, created="2026-01-02T00:00:00Z", deleting=False, **others):
    manifest = queued_pod(name, **{"group": "gang", "size": size} | others)
    manifest["metadata"] |= {"uid": uid or name, "creationTimestamp": created}
    if deleting:
        manifest["metadata"]["deletionTimestamp"] = created
    return manifest | ({"status": {"phase": phase}} if phase else {})


def group(size, **status):
    return pod_group("gang", size, status, created="2026-01-01T00:00:00Z")


class Scene:
    def __init__(self, *manifests, queues=True, timeout=600):
        self.informer = informer_of()
        self.barrier = Barrier(self.informer, [keys.SCHEDULER_NAME], queues, timeout)
        for manifest in manifests:
            show(self.informer, manifest)

    async def bind(self, manifest):
        """The waiting bind, after it has had the chance to pass."""
        task = asyncio.create_task(self.barrier.wait(show(self.informer, manifest)))
        await settle()
        return task


async def settle():
    for _ in range(3):
        await asyncio.sleep(0)


def passed(*tasks):
    return [task.done() and task.exception() is None for task in tasks]


@pytest.mark.parametrize(
    ("present", "size", "needed"),
    [
        pytest.param([], 3, 3, id="the annotation"),
        pytest.param([group(2)], 3, 2, id="the PodGroup outranks it"),
        pytest.param([group(3), member("b", nodeName="n")], 0, 2, id="bound"),
        pytest.param([member("s", nodeName="n", phase="Succeeded")], 3, 2, id="succeeded"),
        pytest.param([group(3, succeeded=2)], 0, 1, id="succeeded and deleted"),
        pytest.param([group(3, succeeded=1), member("s", phase="Succeeded")], 0, 2, id="counted once"),
        pytest.param([group(3), member("s", phase="Succeeded")], 0, 2, id="before the status has it"),
        pytest.param([group(2), member("f", nodeName="n", phase="Failed")], 0, 2, id="not failed"),
        pytest.param([group(2), member("t", nodeName="n", deleting=True)], 0, 2, id="not terminating"),
        pytest.param(
            [group(2), member("e", nodeName="n", phase="Succeeded", deleting=True)],
            0,
            2,
            id="not one that exits 0 when evicted",
        ),
        pytest.param([group(2), member("o", nodeName="n", namespace="other")], 0, 2, id="not a namesake's"),
        pytest.param([group(2, succeeded=2, phase="Completed")], 0, 2, id="not an earlier run's"),
        pytest.param(
            [group(2), member("s", phase="Succeeded", created="2025-01-01T00:00:00Z")],
            0,
            2,
            id="not an earlier group's",
        ),
    ],
)
@on_loop
async def test_who_counts_towards_the_gang(present, size, needed):
    scene = Scene(*present)
    binds = [await scene.bind(member(f"m{i}", size)) for i in range(needed - 1)]
    assert scene.barrier.count_held() == needed - 1
    binds.append(await scene.bind(member("last", size)))
    assert passed(*binds) == [True] * needed


@on_loop
async def test_pods_outside_our_gangs_are_never_held():
    scene = Scene()
    assert passed(await scene.bind(queued_pod("lone"))) == [True]
    assert passed(await scene.bind(member("foreign", 2, schedulerName="default-scheduler"))) == [True]
    assert passed(await Scene(queues=False).bind(member("sizeless", admitted=False))) == [True]


@on_loop
async def test_a_member_waits_for_its_missing_group():
    scene = Scene()
    bind = await scene.bind(member("a"))
    assert not bind.done()
    show(scene.informer, group(1))
    await bind


@on_loop
async def test_a_deleted_member_fails_and_its_namesake_counts_once():
    scene = Scene(group(2))
    old = await scene.bind(member("a", uid="old"))
    show(scene.informer, member("a", uid="old"), deleted=True)
    with pytest.raises(BindError, match="the pod was deleted"):
        await old
    new = await scene.bind(member("a", uid="new"))
    assert not new.done()
    assert passed(await scene.bind(member("b")), new) == [True, True]


@on_loop
async def test_a_member_that_loses_its_admission_fails():
    scene = Scene(group(2))
    held = await scene.bind(member("a"))
    late = await scene.bind(member("a", admitted=False))
    for bind in (held, late):
        with pytest.raises(BindError, match="no longer admitted"):
            await bind


@on_loop
async def test_a_bind_that_was_abandoned_or_repeated_does_not_count():
    scene = Scene(group(2))
    (await scene.bind(member("a"))).cancel()
    await settle()
    first, second = await scene.bind(member("b")), await scene.bind(member("b"))
    with pytest.raises(BindError, match="again"):
        await first
    assert (second.done(), scene.barrier.count_held()) == (False, 1)


@pytest.mark.parametrize(("timeout", "longest_hold"), [(0.01, 600), (600, 0.01)])
@on_loop
async def test_an_incomplete_gang_fails_whole_and_leaves_nothing_behind(timeout, longest_hold, monkeypatch):
    monkeypatch.setattr(barrier_module, "MAX_HOLD_SECONDS", longest_hold)
    scene = Scene(timeout=timeout)
    binds = [await scene.bind(member(name, 3)) for name in "ab"]
    failures = await asyncio.wait_for(asyncio.gather(*binds, return_exceptions=True), 120)
    assert [type(failure) for failure in failures] == [GangIncompleteError] * 2
    assert not scene.barrier._gangs
