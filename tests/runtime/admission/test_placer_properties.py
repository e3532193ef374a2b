"""The placer, the forecast and the reasons, against brute force on small random gangs."""

from collections import Counter
from random import Random

import pytest
from msgspec.structs import replace

from tests import builders
from tests.runtime.admission.brute_force import fits, random_case, tight_case
from tests.runtime.admission.world import PROFILE
from wattif.admission.placement.diagnosis import AWAITS_TURN, Diagnoser
from wattif.admission.placement.placer import Placer
from wattif.admission.placement.strategies import BestScore, FirstFit
from wattif.admission.reservation.forecast import RoomForecast
from wattif.admission.workload.pod_sets import Gang
from wattif.cache.cluster import Cluster
from wattif.framework.runtime import Framework


def placer_on(nodes, placed):
    cluster = Cluster(nodes)
    for pod, node in placed:
        cluster.place(pod, node)
    return Placer([Framework(cluster, PROFILE)])


def helpers_of(pods):
    """What a pod outside the gang would have to match, to meet an affinity or to even a spread."""
    terms = [term for pod in pods if pod.shape.pod_affinity for term in pod.shape.pod_affinity.required]
    return [each.selector for each in (*terms, *(rule for pod in pods for rule in pod.shape.spread))]


@pytest.mark.parametrize(("case", "seeds"), [(random_case, range(400)), (tight_case, range(60))])
def test_a_gang_is_placed_exactly_if_it_fits(case, seeds):
    seen = Counter()
    for seed in seeds:
        nodes, placed, pods = case(seed)
        placer, gang = placer_on(nodes, placed), Gang(pods)
        assignment = placer.place(gang)
        assert (assignment is not None) == fits(nodes, placed, pods), seed
        assert assignment is None or fits(nodes, placed, pods, assignment), seed
        assert assignment is None or placer.check(gang, assignment) == assignment, seed
        assert sorted(pod.uid for pod, _ in placer.cluster.placements()) == sorted(p.uid for p, _ in placed)
        greedy = placer.assign(gang, BestScore()) or placer.assign(gang, FirstFit())
        seen["greedy" if greedy else "hard" if assignment else "no"] += 1
    assert min(seen[kind] for kind in ("greedy", "hard", "no")) >= 5, seen


def test_never_is_said_exactly_if_the_gang_would_not_fit_on_empty_nodes_and_nothing_could_help():
    seen = Counter()
    for seed in range(400, 700):
        nodes, placed, pods = random_case(seed)
        possible = placer_on(nodes, placed).could_ever_fit(Gang(pods))
        if fits(nodes, [], pods) or fits(nodes, placed, pods):
            assert possible, seed
        elif not helpers_of(pods):
            assert not possible, seed
        seen[possible, bool(helpers_of(pods))] += 1
    assert len(seen) == 4


def test_room_is_held_only_where_the_gang_could_start_and_wherever_it_could():
    held = 0
    for seed in range(700, 1000):
        nodes, placed, pods = random_case(seed)
        random = Random(seed)
        placed = [(replace(pod, owner_kind=random.choice(["Job", "ReplicaSet"])), on) for pod, on in placed]
        staying = [each for each in placed if each[0].owner_kind == "ReplicaSet"]
        excluded = {node.name for node in nodes if random.random() < 0.1}
        nodes_held = RoomForecast(placer_on(nodes, placed), {}).soonest_nodes(Gang(pods), excluded, 60)
        if nodes_held is None:
            assert excluded or not fits(nodes, staying, pods), seed
            continue
        held += 1
        assert excluded.isdisjoint(nodes_held.values())
        ending = [each for each in placed if each not in staying]
        left = ([e for i, e in enumerate(ending) if some >> i & 1] for some in range(2 ** len(ending)))
        assert any(fits(nodes, staying + others, pods, nodes_held) for others in left), seed
    assert held > 50


def test_a_hold_is_blamed_exactly_if_it_is_what_keeps_the_gang_out():
    blamed = 0
    for seed in range(1000, 1300):
        nodes, placed, pods = random_case(seed)
        pods = pods[: 1 if seed % 3 == 0 else None]
        placer, gang = placer_on(nodes, placed), Gang(pods)
        if seed % 2:
            placer.cluster.hold(builders.pod("holder", cpu=4), nodes[0].name)
        is_placed = placer.place(gang) is not None
        before = placer.cluster.changes.position
        diagnoser = Diagnoser(placer)
        diagnoser.begin_round([gang], thorough=True)
        message = diagnoser.why_no_room(gang, gang)
        assert (message == AWAITS_TURN) == is_placed, (seed, message)
        assert ("held" in message) == (not is_placed and fits(nodes, placed, pods)), (seed, message)
        assert is_placed or ": " in message, (seed, message)
        assert placer.cluster.changes.position == before
        blamed += "held" in message
    assert blamed >= 5
