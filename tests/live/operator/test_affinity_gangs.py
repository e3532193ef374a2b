"""Gangs whose members depend on one another are bound by the real kube-scheduler, in its own order."""

import pytest

from tests.live.operator.scene import condition, until
from tests.runtime.admission.pod_rules import near, spread
from wattif.api.keys import HOSTNAME, ZONE


def zones(scene, **nodes):
    for zone, names in nodes.items():
        scene.nodes(*names, cpu=4, labels={ZONE: zone})


def test_a_gang_is_bound_in_the_one_zone_that_has_room(scene):
    zones(scene, a=["a1"], b=["b1", "b2"])
    members = scene.gang("ring", 2, cpu=4, labels={"app": "ring"}, **near(app="ring"))
    assert sorted(scene.wait_bound(*members)) == ["b1", "b2"]
    assert scene.wait_phase("ring", "Running")["rollbacks"] == 0


@pytest.mark.parametrize("refused_first", [False, True])
def test_workers_are_bound_beside_their_leader(scene, refused_first):
    """kube-scheduler retries a refused worker once the leader is bound, and not while that bind is held."""
    scene.nodes("small", cpu=2)
    if not refused_first:
        scene.nodes("large", cpu=5)
    scene.group("team", 3, scheduleTimeoutSeconds=25)  # Less than kube-scheduler takes to retry unprompted.
    for name in ("worker-0", "worker-1"):
        scene.pod(name, group="team", cpu=2, **near(HOSTNAME, role="leader"))
    scene.pod("leader", group="team", cpu=1, labels={"role": "leader"})
    if refused_first:  # Its gates are off, so that an autoscaler could see it.
        until(lambda: "affinity" in condition(scene.get("worker-1"), "PodScheduled")["message"], "a refusal")
        scene.nodes("large", cpu=5)
    assert scene.wait_bound("leader", "worker-0", "worker-1") == ["large"] * 3
    assert scene.wait_phase("team", "Running")["rollbacks"] == 0


def test_members_that_spreading_lets_in_only_by_turns_are_bound(scene):
    zones(scene, a=["a1"], b=["b1"])
    scene.group("web", 4, scheduleTimeoutSeconds=25)
    (rule,) = spread(ZONE, app="web")["topologySpreadConstraints"]
    spec = {"labels": {"app": "web"}, "topologySpreadConstraints": [rule | {"nodeAffinityPolicy": "Ignore"}]}
    for name, node in {"p0": "a1", "p1": "a1", "p2": "b1", "p3": "b1"}.items():
        scene.pod(name, group="web", nodeSelector={HOSTNAME: node}, **spec)
    assert scene.wait_bound("p0", "p1", "p2", "p3") == ["a1", "a1", "b1", "b1"]
    assert scene.wait_phase("web", "Running")["rollbacks"] == 0
