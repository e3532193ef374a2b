from dataclasses import replace

import msgspec
import numpy as np
import pytest

from tests.builders import node, pod
from tests.live.differential.generator import Generator
from tests.runtime.profiles import profile
from wattif.api import keys
from wattif.api.objects import PodDisruptionBudget
from wattif.api.selector import Selector
from wattif.api.types.kinds import parse_node, parse_pod
from wattif.cache.cluster import Cluster
from wattif.config import load_config
from wattif.framework.interface import FilterPlugin, Reads
from wattif.framework.runtime import Framework
from wattif.preemption import awaits_victims, candidates, find_preemption
from wattif.preemption.nominations import Nominations

PROFILE = load_config(None).profile_for("")
NOW = 1000.0


def running(name, cpu, priority, started=0, **spec):
    return msgspec.structs.replace(pod(name, cpu=cpu, priority=priority, **spec), started=started)


def framework_of(profile=PROFILE, **pods_by_node):
    cluster = Cluster(map(node, pods_by_node))
    for name, pods in pods_by_node.items():
        for each in pods:
            cluster.place(each, name)
    return Framework(cluster, profile)


def outcome(framework, asking=None, nominations=None):
    asking = asking or pod("p", cpu=2, priority=10)
    before = {each.uid: name for each, name in framework.cluster.placements()}
    found = find_preemption(framework, asking, nominations or Nominations(), NOW)
    assert {each.uid: name for each, name in framework.cluster.placements()} == before
    return found and (found.node, [victim.name for victim in found.victims])


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ([running("x", 4, 10)], [running("y", 4, 11)], None),
        ([running("x", 3, 10), running("too-small", 1, 0)], [running("y", 4, 10)], None),
        ([running("x", 4, 2)], [running("y", 4, 1)], ("b", ["y"])),
        ([running("x", 2, 10), running("v", 1, 1), running("w", 1, 0)], [running("y", 4, 1)], ("b", ["y"])),
        ([running("old", 4, 1, started=5)], [running("new", 4, 1, started=6)], ("b", ["new"])),
        ([running("x", 4, 1, started=5)], [running("unstarted", 4, 1, started=None)], ("b", ["unstarted"])),
        ([running("x", 4, 1)], [running("y", 4, 1)], ("a", ["x"])),
        (
            [running("x", 4, 10)],
            [running("old", 2, 1, started=1), running("new", 2, 1, started=2)],
            ("b", ["new"]),
        ),
    ],
)
def test_the_cheapest_node_and_the_fewest_victims_are_chosen(a, b, expected):
    assert outcome(framework_of(a=a, b=b)) == expected


def test_a_disruption_budget_is_a_preference():
    guarded = running("guarded", 4, 1, labels={"app": "db"})
    for other, expected in (running("y", 4, 9), ("b", ["y"])), (running("y", 4, 10), ("a", ["guarded"])):
        framework = framework_of(a=[guarded], b=[other])
        framework.cluster.put(PodDisruptionBudget("default", "db", Selector.of({"app": "db"}), 0))
        assert outcome(framework) == expected


@pytest.mark.parametrize(
    "spec", [{"preemptionPolicy": "Never"}, {"labels": {keys.QUEUE: "q"}}, {"labels": {keys.POD_GROUP: "g"}}]
)
def test_some_pods_never_preempt(spec):
    assert outcome(framework_of(a=[running("x", 4, 0)]), pod("p", priority=10, **spec)) is None


def test_a_profile_may_disable_preemption():
    assert outcome(framework_of(replace(PROFILE, preempts=False), a=[running("x", 4, 0)])) is None


@pytest.mark.parametrize(
    ("args", "best_of"),
    [
        ({}, 10),
        ({"minCandidateNodesAbsolute": 3}, 3),
        ({"minCandidateNodesAbsolute": 0, "minCandidateNodesPercentage": 60}, 6),
    ],
)
def test_the_search_ends_once_it_has_enough_candidates(args, best_of):
    built = profile(DefaultPreemption=args)
    framework = framework_of(built, **{f"n{i}": [running(f"x{i}", 4, i)] for i in range(10)})
    chosen = {outcome(framework, pod(f"p{i}", priority=10))[0] for i in range(100)}
    assert chosen == {f"n{i}" for i in range(11 - best_of)}


def test_a_gang_member_is_never_a_victim():
    member = running("member", 4, 0, labels={keys.POD_GROUP: "g"})
    assert outcome(framework_of(a=[member], b=[running("y", 4, 9)])) == ("b", ["y"])


def test_nobody_is_evicted_from_a_node_that_our_own_filters_would_refuse():
    class NotA(FilterPlugin):
        reads = Reads.NODE

        def filter(self, pod, nodes):
            return nodes.label(keys.HOSTNAME) != "a"

    profile = replace(PROFILE, filters=(*PROFILE.filters, NotA()))
    framework = framework_of(profile, a=[running("x", 4, 0)], b=[running("y", 4, 1)], c=[running("z", 4, 2)])
    framework.cluster.hold(pod("planned", cpu=3), "b")
    assert outcome(framework) == ("c", ["z"])


def test_a_pod_evicts_no_more_while_its_victims_are_leaving():
    leaving = msgspec.structs.replace(running("x", 4, 0), terminating=True, preempted=True)
    framework, nominations, asking = framework_of(a=[leaving]), Nominations(), pod("p", priority=10)
    assert outcome(framework, asking, nominations) == ("a", ["x"])
    nominations.add(asking, "a")
    assert awaits_victims(framework, asking, nominations)
    assert outcome(framework, asking, nominations) is None


class Indifferent(FilterPlugin):
    """Its presence rules out the fast path."""

    in_tree = True

    def filter(self, pod, nodes):
        return np.ones(len(nodes), bool)


@pytest.mark.parametrize("seed", range(6))
def test_arithmetic_finds_the_victims_that_trials_do(seed):
    draw, nominations = Generator(seed), Nominations()
    cluster = Cluster(parse_node(draw.node(name)) for name in draw.node_names)
    fast = Framework(cluster, PROFILE)
    plain = Framework(cluster, replace(PROFILE, filters=(*PROFILE.filters, Indifferent())))
    compared = 0
    for index in range(120):
        manifest = draw.pod(f"p{index}")
        manifest["spec"]["priority"] = index // 20 + draw.randint(0, 2)
        asking = parse_pod(manifest)
        if name := nominations.select(fast, asking):
            cluster.place(msgspec.structs.replace(asking, terminating=draw.chance(0.1)), name)
            continue
        found = set(candidates(fast, asking, nominations, NOW))
        assert found == set(candidates(plain, asking, nominations, NOW))
        compared += len(found)
        if draw.chance(0.05):
            nominations.add(asking, draw.choice(cluster.names))
    assert compared


@pytest.mark.parametrize("survives", [False, True])
def test_a_filter_that_survives_evictions_is_not_asked_about_each_victim(survives):
    asked = []

    class AnyNode(FilterPlugin):
        reads, in_tree = Reads.USAGE, True

        def filter(self, pod, nodes):
            asked.append(nodes.names)
            return np.ones(len(nodes), np.bool_)

        def survives_evictions(self, pod):
            return survives

    chosen = replace(PROFILE, filters=(*PROFILE.filters, AnyNode()))
    framework = framework_of(chosen, a=[running("x", 2, 1), running("y", 2, 2)])
    assert outcome(framework) == ("a", ["x"])
    assert (len(asked) == 1) == survives
