"""Which ResourceQuota blocks a gang, and whose pods are deleted to end a deadlock."""

import pytest
from msgspec.structs import replace

from tests import builders
from wattif_operator.quotas.deadlock import ShortGang, charge_in, room_in, way_out

DISRUPTED = [{"type": "DisruptionTarget", "status": "True"}]
IGNORE, COUNT = ({"action": action, "onPodConditions": DISRUPTED} for action in ("Ignore", "Count"))
HIGH = {"scopeName": "PriorityClass", "operator": "In", "values": ["high"]}


def quota(hard, used=None, **spec):
    return {"metadata": {"name": "cap"}, "spec": spec, "status": {"hard": hard, "used": used or hard}}


def gang(name, has, size, quotas, created=0, rules=(IGNORE,), pod=None, **job):
    pods = [replace(builders.pod(f"{name}{index}"), created=created) for index in range(has)]
    spec = {"parallelism": size, "podFailurePolicy": {"rules": rules}} | job
    charge = charge_in(quotas, builders.pod_manifest("", **(pod or {})))
    return ShortGang(name, pods, size - has, charge, {"spec": spec})


@pytest.mark.parametrize(
    ("full", "pod", "blocked_by"),
    [
        (quota({"cpu": "6"}), {}, "cpu"),
        (quota({"requests.cpu": "6"}, {"requests.cpu": "5"}), {}, None),
        (quota({"requests.memory": "2Gi"}, {"requests.memory": "1025Mi"}), {}, "requests.memory"),
        (quota({"pods": "3"}), {}, "pods"),
        (quota({"requests.nvidia.com/gpu": "8"}), {"gpu": 1}, "requests.nvidia.com/gpu"),
        (quota({"requests.nvidia.com/gpu": "8", "services": "1"}), {}, None),
        (quota({"limits.cpu": "6"}), {"containers": [{"resources": {"limits": {"cpu": "1"}}}]}, "limits.cpu"),
        (quota({"pods": "3"}, scopes=["BestEffort"]), {}, None),
        (quota({"pods": "3"}, scopes=["NotBestEffort", "NotTerminating"]), {}, "pods"),
        (quota({"pods": "3"}, scopeSelector={"matchExpressions": [HIGH]}), {}, None),
        (
            quota({"pods": "3"}, scopeSelector={"matchExpressions": [HIGH]}),
            {"priorityClassName": "high"},
            "pods",
        ),
    ],
)
def test_what_blocks_the_next_pod(full, pod, blocked_by):
    found = gang("a", 1, 2, [full], pod=pod).blocked_by(room_in([full]))
    assert found == (blocked_by and ("cap", blocked_by))


FULL = [quota({"requests.cpu": "6"})]


def outcome(*gangs):
    found = way_out(gangs, room_in(FULL))
    return found and (found[0].name, sorted(pod.name for pod in found[1]))


def test_the_newest_gang_yields_only_as_many_pods_as_the_oldest_lacks():
    gangs = gang("new", 2, 4, FULL, created=2), gang("old", 2, 5, FULL), gang("mid", 2, 4, FULL, created=1)
    assert outcome(*gangs) == ("old", ["mid1", "new0", "new1"])


@pytest.mark.parametrize("rules", [[], [COUNT, IGNORE]])
def test_no_pod_is_deleted_that_would_count_against_its_jobs_backoff_limit(rules):
    assert outcome(gang("a", 3, 6, FULL, rules=rules), gang("b", 3, 6, FULL, rules=rules)) is None
    assert outcome(gang("a", 3, 6, FULL), gang("b", 3, 6, FULL, rules=rules)) == ("b", ["a0", "a1", "a2"])


@pytest.mark.parametrize(
    ("size", "job"), [(7, {}), (6, {"parallelism": 3}), (6, {"completions": 5}), (6, {"suspend": True})]
)
def test_no_pod_is_deleted_for_a_gang_that_would_still_be_short(size, job):
    assert outcome(gang("a", 3, size, FULL, **job), gang("b", 3, size, FULL, **job)) is None
