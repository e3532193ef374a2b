"""Plain pods and queued groups that want the same room."""

import random

import pytest
from msgspec.structs import replace

from tests.builders import node, pod
from tests.runtime.admission.world import queue
from tests.sim.replays import job, replay
from wattif.api.frozen import FrozenMap
from wattif.api.objects import PriorityClass
from wattif.api.queue import Queue
from wattif.config import load_config
from wattif.framework.decision import decide
from wattif_sim.core.scenario import Delays, Scenario, Settings
from wattif_sim.replay import Replay


def starts(runs):
    return {name.removesuffix("-0"): start for name, _, start, _ in runs if not name.endswith("-1")}


def plain(submit, priority=0):
    return job("plain", submit, cpu=4, priority=priority)


def gang(submit, priority=0):
    return job("gang", submit, cpu=2, members=2, priority=priority)


@pytest.mark.parametrize(
    ("jobs", "first", "second"),
    [
        ([gang(1), plain(2, priority=100)], "plain", "gang"),
        ([plain(1), gang(2, priority=100)], "gang", "plain"),
        ([plain(1), gang(2)], "plain", "gang"),
        ([gang(1), plain(2)], "gang", "plain"),
        ([plain(10), gang(10)], "plain", "gang"),
        ([gang(10), plain(10)], "gang", "plain"),
    ],
)
def test_freed_room_goes_by_priority_and_then_by_order_of_submission(jobs, first, second):
    summary, runs = replay([node("a")], [job("blocker", duration=10, cpu=4, priority=1000), *jobs])
    assert starts(runs) == {"blocker": 0, first: 10, second: 110}
    assert summary["evictions"] == 0


@pytest.mark.parametrize(
    ("plain_priority", "plain_submit", "first", "second"),
    [(50, 3, "plain", "gang"), (100, 3, "plain", "gang"), (0, 1, "plain", "gang"), (0, 3, "gang", "plain")],
)
def test_a_group_that_cannot_start_lets_no_lower_one_pass_a_plain_pod(
    plain_priority, plain_submit, first, second
):
    stuck = job("stuck", 1, cpu=4, members=2, priority=100)
    jobs = [
        job("blocker", duration=10, cpu=4, priority=1000),
        stuck,
        plain(plain_submit, plain_priority),
        gang(2),
    ]
    summary, runs = replay([node("a")], jobs)
    assert (starts(runs), summary["evictions"]) == ({"blocker": 0, first: 10, second: 110}, 0)


def test_a_plain_pod_goes_between_the_groups_above_and_below_it():
    jobs = [job("blocker", duration=10, cpu=4, priority=1000), job("plain", 3, cpu=2, priority=50)]
    jobs += [job("high", 1, members=2, priority=100), job("low", 2, members=2)]
    assert starts(replay([node("a")], jobs)[1]) == {"blocker": 0, "high": 10, "plain": 10, "low": 110}


def test_a_queued_victim_of_a_plain_pod_starts_elsewhere_at_once():
    jobs = [job("victim", queue="team"), job("urgent", 10, 500, cpu=4, priority=100)]
    _, runs = replay([node("a"), node("b", cpu="2")], jobs)
    assert runs == [("victim", "a", 0, 10), ("victim", "b", 10, 110), ("urgent", "a", 10, 510)]


def test_a_bound_pod_of_the_cluster_files_counts_when_it_is_evicted():
    resident = replace(pod("resident", cpu="4"), node_name="a")
    summary, _ = replay([node("a")], [plain(10, priority=100)], resident_pods=[resident])
    assert (summary["evictions"], summary["pods"]["submitted"]) == (1, 1)


def test_a_gang_starts_as_soon_as_its_plain_victim_has_gone():
    _, runs = replay([node("a")], [plain(0), gang(10, priority=9)])
    assert [run for run in runs if run[0] != "gang-1"] == [
        ("plain", "a", 0, 10),
        ("gang-0", "a", 10, 110),
        ("plain", "a", 110, 210),
    ]


def test_a_penalised_gang_follows_a_plain_pod_whatever_waits_above_both():
    penalty = {"perRun": 900, "recreate": True}
    objects = [PriorityClass("high", 1000), queue("q", priorityClassName="high", penalty=penalty)]
    jobs = [
        job("first", 0, 100, cpu=4, queue="q"),
        job("stuck", 40, cpu=4, members=2, priority=500, preempts=False),
        job("plain", 50, cpu=4, priority=300, preempts=False),
        job("gang", 60, cpu=2, members=2, queue="q"),
    ]
    started = starts(replay([node("a")], jobs, objects=objects)[1])
    assert (started["plain"], started["gang"]) == (100, 200)


def test_a_victim_that_has_yet_to_come_back_at_until_is_waiting():
    settings = Settings(delays=Delays(api_to_node=5))
    summary, _ = replay([node("a")], [plain(0), gang(10, priority=9)], until=12, settings=settings)
    assert (summary["evictions"], summary["pods"]["waiting"], summary["pods"]["deleted"]) == (1, 3, 0)


def mixed_jobs(chance, counts):
    submits = sorted(chance.randrange(0, 300, 5) for _ in range(chance.choice(counts)))
    return [
        job(
            f"job{index}",
            submit,
            chance.choice([0, 5, 20, 60, 2500]),
            cpu=chance.choice([1, 1, 2, 4]),
            priority=chance.choice([0, 0, 5, 9]),
            members=chance.choice([1, 1, 1, 2, 3]),
            queue=chance.choice(["", "", "", "red", "blue"]),
        )
        for index, submit in enumerate(submits)
    ]


def four_nodes():
    return [node("a"), node("b"), node("c", cpu="2"), node("d")]


def deserving(name, cores, parent=""):
    return Queue(name=name, parent=parent, deserved=FrozenMap({"cpu": 1000 * cores}))


ONE = [deserving("red", 4)]
TWO = [*ONE, deserving("blue", 6)]
TREE = [deserving("top", 8), deserving("red", 3, "top"), deserving("blue", 4, "top")]
CIRCLES = ((ONE, (19, 37, 38, 141, 237)), (TWO, (35, 56, 62, 214)), (TREE, (101, 116, 142)))
"""Seeds in which priority and reclaim go round in a circle, unless admission ends it."""


@pytest.mark.parametrize(("queues", "seed"), [(queues, seed) for queues, seeds in CIRCLES for seed in seeds])
def test_evictions_do_not_go_round_in_a_circle(queues, seed):
    jobs = mixed_jobs(random.Random(seed), [30, 30, 100])
    running = Replay(Scenario(nodes=four_nodes(), jobs=jobs, objects=queues), load_config(None))

    def stopped(_):
        assert running.collector.outcomes["evicted"] < 500

    running.engine.pods.on_stop.append(stopped)
    assert running.run().summary["pods"]["completed"] == sum(each.members for each in jobs)


@pytest.mark.parametrize("seed", range(40))
def test_no_instant_ends_with_a_pod_that_could_start_or_a_node_overfull(seed):
    jobs, nodes = mixed_jobs(random.Random(seed), [30]), four_nodes()
    running = Replay(Scenario(nodes=nodes, jobs=jobs, objects=ONE), load_config(None))
    engine = running.engine
    while running.advance(instants=1):
        for each in nodes:
            used = sum(run.pod.requests["cpu"] for run in engine.pods.running_on(each.name))
            assert used <= each.allocatable["cpu"]
        if engine.clock.times[:1] != [engine.clock.now]:
            for run in engine.scheduler.unschedulable():
                assert decide(engine.cluster, engine.frameworks[""].profile, run.pod).selected is None
            actions = engine.operator.admission.cycle(engine.clock.now)
            assert not (actions.evictions or any(plan.admitted for plan in actions.plans.values()))
    assert running.finish().summary["pods"]["completed"] == sum(each.members for each in jobs)
