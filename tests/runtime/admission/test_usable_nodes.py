"""Shares are parts of the nodes that queued pods can use."""

import csv
from collections import Counter

import pytest

from tests import builders
from tests.runtime.admission.world import HOUR, World, queue
from tests.shared import shared
from wattif_sim import Simulation

DEDICATED = {"key": "dedicated", "value": "db", "effect": "NoSchedule"}
UNUSABLE = {
    "cordoned": {"unschedulable": True},
    "not ready": {"taints": [{"key": "node.kubernetes.io/not-ready", "effect": "NoExecute"}]},
    "being removed": {"taints": [{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]},
    "dedicated to others": {"taints": [DEDICATED]},
}


def share_beside(node, **options):
    """Of a queue that has had all the memory of one node for one half-life."""
    world = World(builders.node("a-live", cpu=16, memory="64Gi"), node, queue("q", usageHalfLife="1h"))
    world.submit("p", gpu=0, queue="q", memory="64Gi", **options)
    world.wait(HOUR)
    return world.standing("q").share


@pytest.mark.parametrize("kind", UNUSABLE)
def test_an_unusable_node_is_no_part_of_the_cluster(kind):
    assert share_beside(builders.node("b", memory="192Gi", **UNUSABLE[kind])) == pytest.approx(0.5)


def test_a_tainted_node_counts_while_a_queued_pod_tolerates_it():
    node = builders.node("b", memory="192Gi", taints=[DEDICATED])
    assert share_beside(node, tolerations=[DEDICATED]) == pytest.approx(0.125)


def test_a_preference_against_a_node_leaves_it_usable():
    node = builders.node("b", memory="192Gi", taints=[DEDICATED | {"effect": "PreferNoSchedule"}])
    assert share_beside(node) == pytest.approx(0.125)


def test_past_use_of_cards_counts_after_the_last_pod_that_tolerates_their_nodes_has_ended():
    cards = builders.node("cards", cpu=64, memory="512Gi", gpu=4, taints=[DEDICATED])
    world = World(builders.node("cpus", cpu=64, memory="512Gi"), cards, queue("q", usageHalfLife="1h"))
    world.submit("p", gpu=4, queue="q", tolerations=[DEDICATED])
    world.wait(HOUR)
    world.finish("p")
    assert world.standing("q").share == pytest.approx(0.5)


def test_the_cordoned_share_case(tmp_path):
    folder = shared("cases/admission/cordoned-share")
    Simulation(folder / "cluster.yaml", folder / "workload.csv", out=tmp_path).run(until=6000)
    with (tmp_path / "pods.csv").open(newline="") as file:
        starts = Counter(
            row["queue"] for row in csv.DictReader(file) if row["node"] and float(row["start"]) < 6000
        )
    assert starts == pytest.approx({"cpu-team": 47, "mem-team": 47}, abs=1)
