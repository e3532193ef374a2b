import random

import pytest

from tests.builders import node, pod
from tests.runtime.random_cluster import Changer, random_node
from wattif.api.objects import Namespace
from wattif.cache.cluster import Cluster
from wattif.cache.nodes import Nodes


def state(cluster):
    tables = cluster.tables
    numbers = {
        name: tables.block[:, column].tolist()
        for name, column in tables.columns.items()
        if tables.block[:, column].any()
    }
    return {
        "nodes": list(cluster.nodes),
        "rows": dict(cluster.rows),
        "numbers": numbers,
        "placed": {pod.uid: (pod, name, cluster.node_of(pod.uid)) for pod, name in cluster.placements()},
        "holds": dict(cluster.holds),
        "affinity": dict(cluster.affinity_shapes),
        "objects": dict(cluster.objects(Namespace)),
    }


def busy_cluster(seed):
    rng = random.Random(seed)
    changer = Changer(rng, Cluster(random_node(rng, f"n{index}") for index in range(12)))
    for _ in range(60):
        changer.change()
    return changer.cluster, changer


@pytest.mark.parametrize("seed", range(30))
def test_undo_restores_the_state_exactly_through_nested_trials(seed):
    cluster, changer = busy_cluster(seed)
    before = state(cluster)
    with cluster.trial():
        for keep in (True, False, True):
            middle = state(cluster)
            with cluster.trial() as inner:
                for _ in range(25):
                    changer.change()
                changed = state(cluster)
                if keep:
                    inner.commit()
            assert changed != middle
            assert state(cluster) == (changed if keep else middle)
    assert state(cluster) == before


@pytest.mark.parametrize("seed", range(10))
def test_the_tables_equal_those_of_a_cluster_built_afresh(seed):
    cluster, _ = busy_cluster(seed)
    fresh = Cluster(cluster.nodes)
    for placed, name in cluster.placements():
        fresh.place(placed, name)
    for holder, name in cluster.holds.values():
        fresh.hold(holder, name)
    assert state(fresh)["numbers"] == state(cluster)["numbers"]


def test_an_error_undoes_even_a_committed_trial():
    cluster = Cluster([node("a")])
    with pytest.raises(KeyError), cluster.trial() as trial:
        cluster.place(pod("p"), "a")
        trial.commit()
        raise KeyError
    assert not list(cluster.placements())


def test_a_pod_seen_before_its_node_takes_its_room_when_the_node_comes():
    cluster = Cluster()
    cluster.place(pod("p", cpu="1500m"), "late")
    cluster.set_node(node("late"))
    assert Nodes(cluster).requested("cpu").tolist() == [1500]
