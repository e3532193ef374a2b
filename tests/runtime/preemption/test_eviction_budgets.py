import pytest
from msgspec.structs import replace

from tests.builders import node, pod_manifest
from wattif.api.types.kinds import parse_object, parse_pod
from wattif.cache.cluster import Cluster
from wattif.preemption.eviction_budgets import EvictionBudgets

WEB = {"matchLabels": {"app": "web"}}


def budget(allowed, name="b", namespace="default", generation=1, status=None, **spec):
    metadata = {"name": name, "namespace": namespace, "generation": generation}
    status = {"disruptionsAllowed": allowed, "observedGeneration": 1, "desiredHealthy": 2} | (status or {})
    manifest = {"kind": "PodDisruptionBudget", "metadata": metadata, "spec": {"selector": WEB} | spec}
    return parse_object(manifest if allowed is None else manifest | {"status": status})


def pod(name="p", phase="Running", ready="True", labels=WEB["matchLabels"]):
    status = {"phase": phase, "conditions": [{"type": "Ready", "status": ready}]}
    return parse_pod(pod_manifest(name, labels=labels) | {"status": status})


def cluster_with(budgets, pods):
    cluster = Cluster([node("n")])
    for each in pods:
        cluster.place(each, "n")
    for each in budgets:
        cluster.put(each)
    return cluster


UNREADY = pod(ready="False")
CASES = {
    "within the budget": ([budget(2)], [pod("a"), pod("b")], True),
    "past the budget": ([budget(1)], [pod("a"), pod("b")], False),
    "an empty selector": ([budget(0, selector={})], [pod()], False),
    "an empty selector and no labels": ([budget(0, selector={})], [pod(labels={})], False),
    "an empty selector elsewhere": ([budget(0, namespace="other", selector={})], [pod()], True),
    "no selector": ([budget(0, selector=None)], [pod()], True),
    "two budgets": ([budget(9), budget(9, "c", selector={})], [pod()], False),
    "two budgets and not ready": ([budget(9), budget(9, "c")], [UNREADY], False),
    "two budgets and Pending": ([budget(0), budget(0, "c")], [pod(phase="Pending")], True),
    "terminating": ([budget(0)], [replace(pod(), terminating=True)], True),
    "a stale status": ([budget(9, generation=2)], [pod()], False),
    "not ready, of a disrupted application": ([budget(0, status={"currentHealthy": 1})], [UNREADY], False),
    "not ready, of a healthy application": ([budget(0, status={"currentHealthy": 2})], [UNREADY], True),
    "not ready, and none need be": ([budget(0, status={"desiredHealthy": 0})], [UNREADY], False),
    "not ready, and always allowed": ([budget(0, unhealthyPodEvictionPolicy="AlwaysAllow")], [UNREADY], True),
    "ready, though others always are allowed": (
        [budget(0, unhealthyPodEvictionPolicy="AlwaysAllow")],
        [pod()],
        False,
    ),
    "too many unconfirmed": (
        [budget(9, status={"disruptedPods": dict.fromkeys(map(str, range(2001)), "")})],
        [pod()],
        False,
    ),
    "no status, within": ([budget(None, selector={}, minAvailable=0)], [pod()], True),
    "no status, past": ([budget(None, selector={}, minAvailable=1)], [pod(phase="Pending")], False),
}


@pytest.mark.parametrize(("budgets", "pods", "allowed"), CASES.values(), ids=CASES)
def test_what_the_eviction_api_would_allow(budgets, pods, allowed):
    assert EvictionBudgets(cluster_with(budgets, pods)).allows(pods) == allowed


@pytest.mark.parametrize(("disrupted", "allowed"), [({}, False), ({"asked": "2026-01-01T00:00:00Z"}, True)])
def test_an_eviction_that_was_asked_for_counts_once(disrupted, allowed):
    asked, other = pod("asked"), pod("other")
    cluster = cluster_with([budget(1, status={"disruptedPods": disrupted})], [asked, other])
    assert EvictionBudgets(cluster, [asked]).allows([other]) == allowed
