"""What docs/plugins.md promises of the public classes, beyond the names and signatures in python.txt."""

import pytest

import wattif
from tests.builders import node
from wattif import admission
from wattif.api.types.kinds import parse_object
from wattif.cache.cluster import Cluster


@pytest.mark.parametrize(
    "base", [wattif.FilterPlugin, wattif.ScorePlugin, admission.OrderPlugin, admission.CheckPlugin]
)
def test_a_plugin_is_made_from_its_args_and_the_version(base):
    assert base("given", 33).args == base(args="given", kube_minor=33).args == "given"


def test_what_a_plugin_reaches_through_those_members():
    cluster = Cluster([node("a", taints=[{"key": "k", "value": "v", "effect": "NoSchedule"}])])
    (only,) = admission.Moment(0, 0, cluster).nodes
    assert [(taint.key, taint.value, taint.effect) for taint in only.taints] == [("k", "v", "NoSchedule")]
    header = {"apiVersion": "scheduling.wattif.dev/v1alpha1", "kind": "Queue", "metadata": {"name": "q"}}
    given = parse_object(header | {"spec": {"weight": 2, "parent": "p"}})
    assert (given.name, given.weight, given.parent) == ("q", 2, "p")
