import pytest

from tests.builders import node, pod
from tests.runtime.profiles import profile
from wattif.api import keys
from wattif.cache.cluster import Cluster
from wattif.framework.decision import decide


def curved(name, host, card=None, **kwargs):
    curves = {keys.CPU_WATTS: host} | ({keys.GPU_WATTS: card} if card else {})
    return node(name, cpu=4, gpu=2, annotations=curves, **kwargs)


def scores(cluster, candidate, **args):
    decision = decide(cluster, profile({"MarginalPower": 1}, MarginalPower=args), candidate)
    return {name: found["MarginalPower"] for name, found in decision.scores.items()}


def test_fewest_added_watts_score_100_and_unknown_nodes_50():
    cluster = Cluster(
        [curved("a", "500,540"), curved("b", "10,210"), curved("c", "50,130"), node("d"), curved("e", "x")]
    )
    assert scores(cluster, pod("p")) == {"a": 100, "b": 0, "c": 75, "d": 50, "e": 50}


def test_the_slope_is_taken_where_the_node_stands_on_its_curve():
    cluster = Cluster([curved("busy", "100,300,320"), curved("empty", "100,300,320")])
    cluster.place(pod("first", cpu=2), "busy")
    assert scores(cluster, pod("p")) == {"busy": 100, "empty": 0}


def test_cards_count_only_for_a_pod_that_takes_them():
    cluster = Cluster([curved("a", "100,140", "30,300"), curved("b", "100,180", "30,150")])
    assert [scores(cluster, pod("p", gpu=gpu))["a"] for gpu in (0, 1)] == [100, 0]


def test_a_missing_curve_is_not_taken_for_free_power():
    cards_only = node("cards", gpu=2, annotations={keys.GPU_WATTS: "30,150"})
    cluster = Cluster([curved("host", "100,140"), curved("both", "100,180", "30,300"), cards_only])
    assert scores(cluster, pod("p", gpu=1)) == {"host": 50, "both": 0, "cards": 100}
    assert scores(cluster, pod("p")) == {"host": 100, "both": 0, "cards": 50}
    hosts_only = Cluster([curved("a", "100,140"), curved("b", "100,180")])
    assert scores(hosts_only, pod("p", gpu=1)) == {"a": 100, "b": 0}


@pytest.mark.parametrize(
    ("args", "labels", "best"),
    [
        ({}, {}, "frugal"),
        ({"countIdle": True}, {}, "on"),
        ({"countIdle": True, "removableLabels": ["pool"]}, {}, "frugal"),
        ({"countIdle": True, "removableLabels": ["pool"]}, {"pool": "spot"}, "on"),
    ],
)
def test_idle_draw_counts_on_a_removable_node_with_only_daemons(args, labels, best):
    cluster = Cluster([curved("frugal", "100,140", labels=labels), curved("on", "100,300", labels=labels)])
    daemon = pod("daemon", cpu=None)
    daemon.owner_kind = "DaemonSet"
    cluster.place(daemon, "frugal")
    cluster.place(pod("first"), "on")
    assert scores(cluster, pod("p"), **args)[best] == 100
