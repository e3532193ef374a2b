import pytest
from msgspec.structs import replace

from tests.builders import node, pod
from wattif.cache.cluster import Cluster
from wattif.config import load_config
from wattif.explanation import explain
from wattif.framework.runtime import Framework
from wattif.preemption.nominations import Nominations


@pytest.fixture
def framework():
    return Framework(Cluster([node("big", cpu=8), node("small", cpu=4)]), load_config(None).profile_for(""))


@pytest.mark.parametrize(("priority", "selected"), [(9, "small"), (10, "small"), (11, "big")])
def test_nominated_room_is_kept_from_pods_of_no_higher_priority(framework, priority, selected):
    nominations, asking = Nominations(), pod("p", priority=priority)
    nominations.add(pod("waiting", cpu=8, priority=10), "big")
    assert nominations.select(framework, asking) == selected
    assert nominations.decide(framework.cluster, framework.profile, asking).selected == selected
    assert not list(framework.cluster.placements())


def test_a_pod_takes_its_nominated_node_over_a_better_one_while_it_fits(framework):
    nominations, asking = Nominations(), pod("p", cpu=4)
    nominations.add(asking, "small")
    assert nominations.select(framework, asking) == "small"
    framework.cluster.place(pod("thief"), "small")
    assert nominations.select(framework, asking) == "big"


def test_a_preemptor_clears_lower_nominations_on_its_node():
    nominations, low = Nominations(), pod("low", priority=1)
    nominations.add(low, "a")
    nominations.add(pod("equal", priority=5), "a")
    nominations.add(pod("elsewhere", priority=1), "b")
    assert nominations.nominate(pod("high", priority=5), "a") == [low]
    assert (len(nominations), nominations.node_of(low.uid)) == (3, None)


def test_the_plugin_that_refuses_a_pinned_pods_nominated_node_joins_the_other_nodes_reason(framework):
    pin = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["small"]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [pin]}}
    nominations, asking = Nominations(), pod("p", cpu=5, affinity={"nodeAffinity": required})
    nominations.add(asking, "small")
    refusals = nominations.decide(framework.cluster, framework.profile, asking).refusals
    assert refusals["big"].reasons == ("node(s) didn't satisfy plugin(s) [NodeAffinity NodeResourcesFit]",)
    assert refusals["small"].reasons == ("Insufficient cpu",)


def test_a_filter_that_ran_before_the_evictions_still_sees_nominated_pods_after_them():
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    cluster = Cluster([node("a")])
    cluster.place(pod("low", affinity=apart), "a")
    rival = replace(pod("rival", priority=9, affinity=apart), nominated_node="a")
    summary = explain(cluster, load_config(None), pod("p", priority=5), others=[rival]).summary
    assert "didn't satisfy existing pods anti-affinity rules" in summary.partition("preemption:")[2]
