"""The tables under pods and nodes that name very many resources, or absurd amounts."""

import random

import pytest
from msgspec.structs import replace

from tests import builders
from tests.runtime.admission.world import PROFILE
from wattif.api.frozen import FrozenMap
from wattif.api.pod import Pod, container_shape
from wattif.cache.cluster import Cluster
from wattif.cache.nodes import Nodes
from wattif.cache.tables import EAGER_COLUMNS, Tables
from wattif.framework.decision import decide
from wattif.framework.runtime import Framework
from wattif.plugins.node_resources_fit import MAX_REASONS

WIDE = {f"example.com/r{i}": 1 for i in range(12_000)}


def pod(name, requests):
    return Pod(name, name, container_shape(requests))


def node(name, more=None):
    plain = builders.node(name)
    return replace(plain, allocatable=FrozenMap({**plain.allocatable, **(more or {})}))


def test_a_wide_pod_adds_no_column_whether_placed_held_or_asked_about():
    cluster = Cluster([node("a"), node("b")])
    size, framework, wide = cluster.tables.block.size, Framework(cluster, PROFILE), pod("wide", WIDE)
    cluster.place(pod("bound", WIDE | {"cpu": 4000}), "a")
    cluster.hold(pod("held", WIDE), "b")
    assert framework.select(wide) is None
    assert framework.select(pod("small", {"cpu": 1000})) == "b"
    assert framework.checked_requests(wide) == {"example.com/r0": 1, "pods": 1}
    assert len(framework.need(wide)) == 2
    assert {len(each.reasons) for each in decide(cluster, PROFILE, wide).refusals.values()} == {MAX_REASONS}
    assert cluster.tables.block.size == size


def test_a_plugin_sees_requests_for_a_resource_that_no_node_offers():
    cluster = Cluster([node("a"), node("b")])
    cluster.place(pod("p", {"example.com/licence": 3}), "b")
    cluster.hold(pod("q", {"example.com/licence": 1}), "b")
    cluster.set_node(node("0"))
    assert Nodes(cluster).requested("example.com/licence").tolist() == [0, 0, 3]


def test_a_resource_that_a_node_offers_later_counts_the_pods_already_there():
    cluster = Cluster([node("a")])
    framework, asking = Framework(cluster, PROFILE), pod("asking", {"example.com/fpga": 1})
    cluster.place(pod("early", {"example.com/fpga": 2}), "a")
    assert framework.select(asking) is None
    cluster.set_node(node("a", {"example.com/fpga": 2}))
    assert framework.select(asking) is None
    cluster.remove("early")
    assert framework.select(asking) == "a"


def test_a_wide_node_adds_few_columns_until_a_pod_asks(monkeypatch):
    cluster = Cluster([node("a"), node("wide", WIDE)])
    assert len(cluster.tables.columns) == EAGER_COLUMNS
    copies, adopt = [], Tables._adopt
    monkeypatch.setattr(Tables, "_adopt", lambda self, block: (copies.append(1), adopt(self, block)))
    assert Framework(cluster, PROFILE).select(pod("wide", WIDE)) == "wide"
    assert len(copies) < 12


@pytest.mark.parametrize("count", range(1, 10))
def test_absurd_requests_never_wrap_round_into_free_room(count):
    cluster = Cluster([node("a")])
    framework, small = Framework(cluster, PROFILE), builders.pod("small")
    for index in range(count):
        cluster.place(builders.pod(f"p{index}", cpu=None, memory="7Ei"), "a")
        cluster.hold(builders.pod(f"h{index}", cpu=None, memory="7Ei"), "a")
    assert framework.select(small) is None
    for index in range(count):
        cluster.remove(f"default/p{index}")
        cluster.release(f"default/h{index}")
    assert not cluster.tables.block[1:].any()


@pytest.mark.parametrize("seed", range(10))
def test_the_tables_agree_with_plain_sums(seed):
    rng, cluster = random.Random(seed), Cluster()
    resources = [f"example.com/r{i}" for i in range(3 * EAGER_COLUMNS)]

    def some(most):
        return {name: rng.choice([0, 1, 2, 5]) for name in rng.sample(resources, rng.randrange(most))}

    for _ in range(150):
        name, uid = rng.choice("abcd"), str(rng.randrange(12))
        match rng.randrange(8):
            case 0:
                cluster.set_node(node(name, some(25)))
            case 1:
                cluster.remove_node(name)
            case 2:
                cluster.remove(uid)
                cluster.release(uid)
            case 3:
                cluster.hold(pod(uid, some(9)), name)
            case _:
                cluster.place(pod(uid, some(9)), name)
        nodes = Nodes(cluster)
        for resource in rng.sample(resources, 2):
            requested = [sum(p.requests.get(resource, 0) for p in pods) for pods in nodes.pods()]
            assert nodes.requested(resource).tolist() == requested
            assert nodes.allocatable(resource).tolist() == [n.allocatable.get(resource, 0) for n in nodes]
            if cluster.tables.offers(resource):
                holds = cluster.holds.values()
                held = [sum(p.requests.get(resource, 0) for p, at in holds if at == n) for n in nodes.names]
                assert cluster.tables.held[cluster.tables.columns[resource]].tolist() == held
