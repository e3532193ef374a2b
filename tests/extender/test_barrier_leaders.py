"""The barrier lets a leader be bound first, when kube-scheduler has refused its followers for lack of it."""

import asyncio

import pytest

from tests.extender.cache import show
from tests.extender.test_barrier import Scene, group, member, passed, settle
from tests.loops import on_loop
from tests.runtime.admission.pod_rules import near, spread
from wattif.api.keys import HOSTNAME, ZONE


@pytest.fixture(autouse=True)
def no_pause(monkeypatch):
    monkeypatch.setattr("wattif_extender.barrier.FOLLOWER_SECONDS", 0)


def with_role(name, role, **others):
    manifest = member(name, **others)
    manifest["metadata"]["labels"]["role"] = role
    return manifest


async def pause():
    await asyncio.sleep(0.001)
    await settle()


@on_loop
async def test_the_leader_goes_first_and_the_rest_go_together():
    workers = [member(name, **near(HOSTNAME, role="leader")) for name in ("w0", "w1")]
    scene = Scene(group(4), *workers)
    leader = await scene.bind(with_role("leader", "leader"))
    await pause()
    assert passed(leader) == [False]  # A member that follows no one is missing too.
    other = await scene.bind(member("other"))
    await pause()
    assert passed(leader, other) == [True, False]
    show(scene.informer, with_role("leader", "leader", nodeName="n"))
    first = await scene.bind(workers[0])
    await pause()
    assert passed(first, other) == [False, False]
    assert passed(await scene.bind(workers[1]), first, other) == [True] * 3


@on_loop
async def test_the_leader_waits_until_its_followers_are_admitted():
    follows = near(HOSTNAME, role="leader")
    scene = Scene(group(2), member("w", admitted=False, **follows))
    leader = await scene.bind(with_role("leader", "leader"))
    await pause()
    assert passed(leader) == [False]
    show(scene.informer, member("w", **follows))
    await pause()
    assert passed(leader) == [True]


@pytest.mark.parametrize(
    ("rule", "missing_differs", "goes"),
    [
        (near(ZONE, role="ring"), {}, False),
        (near(ZONE, role="someone-else"), {}, False),
        (spread(ZONE, role="ring"), {}, False),
        (spread(ZONE, role="ring"), {"nodeSelector": {ZONE: "a"}}, True),
    ],
)
@on_loop
async def test_a_member_goes_first_only_if_the_missing_one_could_not_take_its_place(
    rule, missing_differs, goes
):
    scene = Scene(group(2), with_role("b", "ring", **rule, **missing_differs))
    first = await scene.bind(with_role("a", "ring", **rule))
    await pause()
    assert passed(first) == [goes]
    first.cancel()
