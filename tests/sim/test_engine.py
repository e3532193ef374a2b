import math
import random

import pytest

from tests.builders import node, pod
from tests.runtime.profiles import config_document
from tests.sim.replays import job, job_of, replay
from wattif.api.pod import Pod
from wattif.cache.cluster import Cluster
from wattif.config import load_config, parse_config
from wattif.framework.decision import decide
from wattif.framework.runtime import Framework
from wattif_sim.core.scenario import Autoscale, Delays, NodeEvent, NodeGroup, Settings
from wattif_sim.results import formatting

ONE = [node("a", cpu=4)]


def starts(runs):
    return {name: start for name, _, start, _ in runs}


@pytest.mark.parametrize(
    ("jobs", "expected"),
    [
        pytest.param(
            [job("x", 0, 10, 4), job("y", 10, 10, 4)], {"x": 0, "y": 10}, id="room is freed before arrivals"
        ),
        pytest.param([job("x", 0, 0, 4), job("y", 0, 10, 4)], {"x": 0, "y": 0}, id="a pod may take no time"),
        pytest.param(
            [job("x", 0, 100, 3), job("big", 1, 100, 4), job("small", 2, 10, 1)],
            {"x": 0, "big": 100, "small": 2},
            id="a pod that fails blocks nobody",
        ),
        pytest.param(
            [job("x", 0, 100, 4), job("first", 1, 100, 3), job("second", 2, 100, 4), job("third", 3, 100, 3)],
            {"x": 0, "first": 100, "second": 200, "third": 300},
            id="equals go in order of arrival",
        ),
        pytest.param(
            [job("x", 0, 100, 4), job("low", 1, 100, 4), job("high", 2, 100, 4, priority=5, preempts=False)],
            {"x": 0, "high": 100, "low": 200},
            id="priority goes first",
        ),
        pytest.param(
            [
                job("x", 0, 100, 4),
                job("low", 1, 100, 4),
                job("high", 99.5, 100, 4, priority=5, preempts=False),
            ],
            {"x": 0, "low": 100, "high": 200},
            id="a pod in backoff goes after one that is not",
        ),
        pytest.param(
            [job("x", 0, 10, 2, members=5, gang=False)],
            {"x-0": 0, "x-1": 0, "x-2": 10, "x-3": 10, "x-4": 20},
            id="members that are no gang start as they fit",
        ),
        pytest.param(
            [job("x", 0, 10, 3), job("g", 1, 10, 1, members=3)],
            {"x": 0, "g-0": 10, "g-1": 10, "g-2": 10},
            id="a gang starts whole",
        ),
    ],
)
def test_start_times(jobs, expected):
    assert starts(replay(ONE, jobs)[1]) == expected


def test_a_victim_runs_again_from_its_beginning():
    summary, runs = replay(ONE, [job("low", 0, 100, 4), job("high", 30, 50, 2, priority=1)])
    assert runs == [("low", "a", 0, 30), ("high", "a", 30, 80), ("low", "a", 80, 180)]
    assert (summary["evictions"], summary["pods"]["submitted"], summary["pods"]["completed"]) == (1, 2, 2)


def test_a_nominated_pods_room_is_kept_while_its_victim_leaves():
    jobs = [job("low", 0, 100, 3), job("high", 30, 50, 4, priority=1), job("sneak", 31, 10, 1)]
    _, runs = replay(ONE, jobs, settings=Settings(delays=Delays(api_to_node=2)))
    assert starts(runs)["high"] == 34
    assert starts(runs)["sneak"] == 88


def test_a_pod_wakes_when_the_pod_that_it_needs_is_placed():
    term = {"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": "zone"}
    web = pod("web", affinity={"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}})
    nodes = [node(name, cpu=1, labels={"zone": "z"}) for name in "ab"]
    _, runs = replay(nodes, [job_of(web), job_of(pod("db", labels={"app": "db"}), 20)])
    assert starts(runs) == {"web": 20, "db": 20}


def test_bound_pods_hold_their_room():
    resident = pod("resident", cpu=2, nodeName="a", schedulerName="other")
    jobs = [job_of(pod("pinned", cpu=1, nodeName="a"), 0, 50), job("x", 1, 10, 2)]
    summary, runs = replay(ONE, jobs, resident_pods=[resident])
    assert starts(runs) == {"pinned": 0, "x": 50}
    assert summary["pods"]["submitted"] == 2


@pytest.mark.parametrize(
    ("stuck", "reason"),
    [
        (job("p", cpu=5), "1 Insufficient cpu"),
        (job_of(pod("p", schedulingGates=[{"name": "example.com/wait"}])), "example.com/wait"),
        (job_of(pod("p", schedulerName="other")), "no profile for its scheduler, other"),
        (job_of(pod("p", nodeName="gone")), "gone does not exist"),
    ],
)
def test_the_run_ends_and_says_why_a_pod_never_ran(stuck, reason):
    summary, _ = replay(ONE, [stuck, job("fine")])
    assert (summary["pods"]["completed"], summary["pods"]["unschedulable"]) == (1, 1)
    [group] = summary["never_ran"]
    assert reason in group["reason"]
    assert group["examples"] == ["p"]


@pytest.mark.parametrize("queue", ["", "team"])
def test_a_pod_too_large_for_an_empty_autoscaled_cluster_says_what_it_lacks(queue):
    groups = [NodeGroup("pool", 0, node("template", cpu=4), Autoscale(0, 3))]
    summary, _ = replay([], [job("p", cpu=5, queue=queue)], node_groups=groups)
    assert "1 Insufficient cpu" in summary["never_ran"][0]["reason"]


def test_pods_are_deleted_whether_they_run_or_wait():
    jobs = [
        job("runs", 0, math.inf, 4, delete_at=50),
        job("waits", 1, 10, 4, delete_at=20),
        job("last", 2, 10, 4),
    ]
    summary, runs = replay(ONE, jobs)
    assert runs == [("waits", "", None, 20), ("runs", "a", 0, 50), ("last", "a", 50, 60)]
    assert summary["pods"]["deleted"] == 2


def test_until_cuts_the_run_short():
    summary, _ = replay(ONE, [job("x", 0, 100, 4), job("y", 1, 100, 4), job("later", 500)], until=60)
    assert summary["makespan_seconds"] == 60
    assert {name: count for name, count in summary["pods"].items() if count} == {
        "submitted": 2,
        "running": 1,
        "waiting": 1,
    }


def test_a_sample_of_the_nodes_is_called_approximate():
    nodes = [node(f"n{index:03}", labels={"energy-score": str(index // 3)}) for index in range(300)]
    sampled = parse_config(config_document({"EnergyScore": 1}) | {"percentageOfNodesToScore": 10})
    summary, runs = replay(nodes, [job("x"), job("y")], sampled)
    assert [where for _, where, _, _ in runs] == ["n099", "n198"]
    assert summary["approximate"]


def test_lines_that_cannot_fit_are_not_tried_again(monkeypatch):
    tried, select = [], Framework.select
    monkeypatch.setattr(Framework, "select", lambda self, pod: tried.append(pod.name) or select(self, pod))
    churn = [job(f"small-{index}", 10 + index, 0.5) for index in range(50)]
    replay(ONE, [job("x", 0, 100, 3), job("big", 1, 10, 4), *churn])
    assert tried.count("big") <= 3


def retry_everything(nodes, jobs):
    """The plain version of the queue: after every event, try every waiting pod, with no cache."""
    cluster, profile = Cluster(nodes), load_config(None).profiles["energy-scheduler"]
    jobs, waiting, running, placed = list(jobs), [], [], {}
    while jobs or running:
        now = min([end for end, _ in running] + [item.submit for item in jobs[:1]])
        for end, name in [item for item in running if item[0] == now]:
            running.remove((end, name))
            cluster.remove(name)
        while jobs and jobs[0].submit == now:
            waiting.append(jobs.pop(0))
        for item in sorted(waiting, key=lambda item: -item.shape.priority):
            candidate = Pod(item.name, item.name, item.shape)
            if where := decide(cluster, profile, candidate).selected:
                cluster.place(candidate, where)
                waiting.remove(item)
                running.append((now + item.duration, item.name))
                placed[item.name] = where, now
    return placed


@pytest.mark.parametrize("seed", range(8))
def test_waking_few_pods_places_them_as_retrying_all_would(seed):
    rng = random.Random(seed)
    nodes = [node(f"n{index}", cpu=rng.choice([4, 8]), gpu=rng.choice([0, 2])) for index in range(4)]
    # Events are further apart than the longest backoff, which the plain version leaves out.
    times = sorted(20 * rng.randrange(30) for _ in range(60))
    jobs = [
        job(
            f"j{index}",
            time,
            20 * rng.randint(1, 12),
            rng.randint(1, 6),
            rng.choice([0, 0, 1]),
            rng.randint(0, 1),
            False,
        )
        for index, time in enumerate(times)
    ]
    summary, runs = replay(nodes, jobs)
    assert summary["wait_seconds"]["p95"] > 0
    assert {name: (where, start) for name, where, start, _ in runs} == retry_everything(nodes, jobs)


def test_a_pod_that_lost_its_node_for_good_is_not_among_those_that_never_ran():
    jobs, outage = [job("lost", cpu=4), job("late", 20)], [NodeEvent(10, "fail", "a")]
    summary, _ = replay(ONE, jobs, node_events=outage)
    assert summary["pods"]["unschedulable"] == 2
    assert [group["examples"] for group in summary["never_ran"]] == [["late"]]
    assert [group["examples"] for group in summary["never_restarted"]] == [["lost"]]
    assert [heading for heading, _ in formatting.unstarted(summary)] == ["Never ran", "Never ran again"]


@pytest.mark.parametrize("added_late", [False, True])
@pytest.mark.parametrize(("cpu", "noted"), [("3", False), ("4", True)])
def test_a_pod_that_names_a_node_without_room_gets_a_note(cpu, noted, added_late):
    jobs = [job_of(pod("first", nodeName="a")), job_of(pod("second", cpu=cpu, nodeName="a"))]
    nodes, events = ([], [NodeEvent(5, "add", "a", ONE[0])]) if added_late else (ONE, [])
    summary, _ = replay(nodes, jobs, node_events=events)
    assert summary["pods"]["completed"] == 2
    assert any("nodeName" in note and ": 1." in note for note in summary["notes"]) == noted


def test_a_preempted_pod_that_names_its_node_does_not_come_straight_back():
    jobs = [job_of(pod("pinned", cpu="4", nodeName="a")), job("urgent", 10, cpu=4, priority=9)]
    summary, runs = replay(ONE, jobs)
    assert runs == [("pinned", "a", 0, 10), ("urgent", "a", 10, 110)]
    assert (summary["evictions"], summary["pods"]["deleted"]) == (1, 1)
