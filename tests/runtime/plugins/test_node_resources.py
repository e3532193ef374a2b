"""Hand-worked cases. The differential tests compare the same plugins with kube-scheduler."""

import pytest

from tests.builders import node, pod
from tests.runtime.profiles import profile
from wattif import InputError, Refusal
from wattif.cache.cluster import Cluster
from wattif.framework.decision import decide

FIT, BALANCED = "NodeResourcesFit", "NodeResourcesBalancedAllocation"
FALLING = {"shape": [{"utilization": 0, "score": 10}, {"utilization": 30, "score": 0}]}
WITH_GPU = [{"name": "cpu"}, {"name": "memory"}, {"name": "nvidia.com/gpu", "weight": 3}]


def scores(candidate, chosen, on=None, beside=None):
    cluster = Cluster([on or node("a", cpu=10, memory="10000Mi", gpu=4)])
    if beside:
        cluster.place(beside, "a")
    return decide(cluster, chosen, candidate).scores["a"]


@pytest.mark.parametrize(
    ("strategy", "gpu", "expected"),
    [
        ({}, 0, 70),
        ({"type": "MostAllocated"}, 0, 30),
        ({"type": "MostAllocated", "resources": WITH_GPU}, 0, 30),
        ({"type": "MostAllocated", "resources": WITH_GPU}, 3, (50 + 10 + 3 * 75) // 5),
        ({"type": "RequestedToCapacityRatio", "requestedToCapacityRatio": FALLING}, 0, 67),
    ],
)
def test_fit_scores(strategy, gpu, expected):
    chosen = profile(NodeResourcesFit={"scoringStrategy": strategy})
    assert scores(pod("p", cpu=5, memory="1000Mi", gpu=gpu), chosen)[FIT] == expected


def test_a_pod_without_requests_is_scored_with_defaults_and_not_for_balance():
    found = scores(pod("p", cpu=None, memory=None), profile(), beside=pod("q", cpu=None, memory=None))
    assert (found[FIT], BALANCED in found) == ((98 + 96) // 2, False)


def test_fit_is_exact_where_floats_are_not():
    chosen = profile(
        NodeResourcesFit={"scoringStrategy": {"type": "MostAllocated", "resources": [{"name": "memory"}]}}
    )
    assert scores(pod("p", memory=2**55 - 1), chosen, on=node("a", memory=2**56))[FIT] == 49


@pytest.mark.parametrize(
    ("version", "resources", "expected"),
    [("1.34", None, 80), ("1.34", [{"name": item["name"]} for item in WITH_GPU], 83), ("1.36", None, 65)],
)
def test_balance(version, resources, expected):
    chosen = profile(kube_version=version, NodeResourcesBalancedAllocation={"resources": resources})
    assert scores(pod("p", cpu=5, memory="1000Mi", gpu=1), chosen)[BALANCED] == expected


@pytest.mark.parametrize(
    ("candidate", "version", "refusal"),
    [
        (
            pod("p", cpu=2, memory="16Gi"),
            "1.34",
            Refusal(("Too many pods", "Insufficient cpu", "Insufficient memory"), True),
        ),
        (pod("p", gpu=1), "1.34", Refusal(("Too many pods", "Insufficient nvidia.com/gpu"), False)),
        (pod("p", gpu=1), "1.33", Refusal(("Too many pods", "Insufficient nvidia.com/gpu"), True)),
    ],
)
def test_every_shortfall_is_named(candidate, version, refusal):
    cluster = Cluster([node("a", pods=1)])
    cluster.place(pod("first", cpu=3), "a")
    assert decide(cluster, profile(kube_version=version), candidate).refusals == {"a": refusal}


@pytest.mark.parametrize(
    "args", [{"ignoredResources": ["nvidia.com/gpu"]}, {"ignoredResourceGroups": ["nvidia.com"]}]
)
def test_ignored_resources_need_no_room(args):
    assert decide(Cluster([node("a")]), profile(NodeResourcesFit=args), pod("p", gpu=1)).selected == "a"


def test_a_ratio_without_a_shape_is_refused():
    with pytest.raises(InputError, match=r"needs requestedToCapacityRatio\.shape"):
        profile(NodeResourcesFit={"scoringStrategy": {"type": "RequestedToCapacityRatio"}})
