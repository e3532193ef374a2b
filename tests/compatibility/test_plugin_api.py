"""What docs/plugins.md promises. A released name may be added to, but never removed or changed."""

import inspect

import pytest

import wattif
from tests.builders import node
from tests.runtime.admission.world import queue
from wattif import admission
from wattif.cache.cluster import Cluster

MEMBERS = {
    wattif: {
        "FilterPlugin": "reads Args filter(pod,nodes) filters(pod,nodes) refusals(pod,nodes)",
        "RoomFilter": "required_room(pod)",
        "ScorePlugin": "reads Args score(pod,nodes) scores(pod,nodes) normalize(scores)",
        "Reads": "NODE USAGE CLUSTER",
        "Refusal": "reasons resolvable",
        "Pod": "name namespace labels annotations priority queue group requests",
        "Node": "name labels annotations allocatable taints unschedulable",
        "Nodes": "names pods() allocatable(resource) requested(resource) label(key,default) "
        "label_number(key,default) column(key,function,dtype) __len__() __iter__()",
        "Mask": "",
        "Scores": "",
        "WattifError": "",
        "InputError": "",
        "PluginError": "",
    },
    admission: {
        "OrderPlugin": "Args rank_queue(standing,moment) rank(group)",
        "CheckPlugin": "Args check(group,moment)",
        "Wait": "message until",
        "WaitingGroup": "namespace name queue pods requests priority created expected_seconds",
        "Standing": "queue allocated share penalty",
        "Moment": "now timestamp nodes",
    },
}


@pytest.mark.parametrize("module", MEMBERS, ids=lambda module: module.__name__)
def test_the_promised_names_are_all_that_is_exported(module):
    assert sorted(module.__all__) == sorted(MEMBERS[module])


@pytest.mark.parametrize(("module", "name"), [(each, name) for each in MEMBERS for name in MEMBERS[each]])
def test_each_name_has_its_members_and_each_method_its_parameters(module, name):
    public = getattr(module, name)
    for promised in MEMBERS[module][name].split():
        member, is_method, parameters = promised.rstrip(")").partition("(")
        assert hasattr(public, member)
        if is_method:
            assert ",".join(list(inspect.signature(getattr(public, member)).parameters)[1:]) == parameters


@pytest.mark.parametrize(
    "base", [wattif.FilterPlugin, wattif.ScorePlugin, admission.OrderPlugin, admission.CheckPlugin]
)
def test_a_plugin_is_made_from_its_args_and_the_version(base):
    assert base("given", 33).args == base(args="given", kube_minor=33).args == "given"


def test_answers_are_made_from_their_fields_in_order():
    assert wattif.Refusal(("why",)) == wattif.Refusal(reasons=("why",), resolvable=False)
    assert wattif.Refusal(("why",), True).resolvable
    assert admission.Wait("why", 5) == admission.Wait(message="why", until=5)
    assert admission.Wait("why").message == "why"


def test_what_a_plugin_reaches_through_those_members():
    cluster = Cluster([node("a", taints=[{"key": "k", "value": "v", "effect": "NoSchedule"}])])
    (only,) = admission.Moment(0, 0, cluster).nodes
    assert [(taint.key, taint.value, taint.effect) for taint in only.taints] == [("k", "v", "NoSchedule")]
    given = queue("q", weight=2, parent="p")
    assert (given.name, given.weight, given.parent) == ("q", 2, "p")


def test_one_class_catches_every_error():
    assert issubclass(wattif.InputError, wattif.WattifError)
    assert issubclass(wattif.PluginError, wattif.WattifError)
