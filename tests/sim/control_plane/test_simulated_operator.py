import random
from collections import defaultdict

import pytest
from msgspec.structs import replace

from tests.builders import node, pod
from tests.runtime.admission.world import HOUR, gpu_nodes, queue
from tests.sim.replays import job, job_of, peak_use, read_pods, replay
from wattif.api import keys
from wattif.api.frozen import FrozenMap
from wattif.api.objects import Namespace, PriorityClass
from wattif.api.queue import Ledger
from wattif.api.resources import GPU
from wattif.errors import InputError
from wattif_sim.control_plane.operator.history import MAX_POINTS
from wattif_sim.core.scenario import Delays, Settings

HIGH = PriorityClass("high", 1000)
PENALISED = queue("q", priorityClassName="high", penalty={"perRun": 100, "recreate": True})


def starts(runs):
    return {name: start for name, _, start, _ in runs}


def test_a_gang_waits_for_room_for_all_its_members():
    _, runs = replay(gpu_nodes(2), [job("plain", gpu=1), job("gang", submit=1, gpu=1, members=2)])
    assert starts(runs) == {"plain": 0, "gang-0": 100, "gang-1": 100}


def test_held_room_keeps_plain_pods_off_too():
    stream = [job(f"small{i}", submit=500 * i, duration=1000, gpu=1) for i in range(20)]
    _, runs = replay(gpu_nodes(2), [*stream, job("gang", submit=1, gpu=1, members=2)])
    assert starts(runs)["gang-0"] == 2500


def test_no_room_is_held_behind_a_resident_pod():
    jobs = [job("large", cpu=4, queue="q"), job("small", submit=HOUR, queue="q")]
    summary, runs = replay([node("a")], jobs, resident_pods=[pod("agent", nodeName="a")])
    assert (starts(runs)["small"], summary["pods"]["unschedulable"]) == (HOUR, 1)


def test_a_resident_pod_counts_against_its_queue_and_owes_no_charge():
    capped = replace(PENALISED, capability=FrozenMap({"cpu": 1000}))
    resident = pod("old", nodeName="a", labels={keys.QUEUE: "q"})
    summary, _ = replay(
        [node("a")], [job("new", queue="q")], resident_pods=[resident], objects=[capped, HIGH]
    )
    assert (summary["pods"]["unschedulable"], summary["queues"]["q"]["penalty"]) == (1, 0)


@pytest.mark.parametrize("settings", [Settings(), Settings(delays=Delays(1, 1, 1, 1))])
def test_an_evicted_gang_comes_back_whole(settings):
    jobs = [job("low", gpu=1, members=2), job("high", submit=50, gpu=1, priority=1, queue="q")]
    summary, runs = replay(gpu_nodes(2), jobs, settings=settings)
    assert [name for name, *_ in runs] == ["low-0", "low-1", "high", "low-0", "low-1"]
    assert runs[3][2] == runs[4][2] >= runs[2][3]
    assert summary["pods"]["completed"] == 3


def test_a_pod_gets_its_queues_class_and_with_it_is_safe_from_plain_pods():
    jobs = [job("queued", gpu=1, queue="q"), job("plain", submit=10, gpu=1, priority=5)]
    _, runs = replay(gpu_nodes(1), jobs, objects=[PENALISED, HIGH])
    assert starts(runs) == {"queued": 0, "plain": 100}


def test_manifests_find_their_queue_and_make_their_group():
    options = {"namespace": "team", "labels": {keys.POD_GROUP: "g"}, "annotations": {keys.MIN_MEMBER: "2"}}
    jobs = [job_of(pod("a", **options)), job_of(pod("b", **options), submit=30)]
    summary, runs = replay([node("a")], jobs, objects=[Namespace("team", queue="teams")])
    assert (starts(runs), summary["queues"]["teams"]["completed"]) == ({"a": 30, "b": 30}, 2)


def test_a_made_group_keeps_later_members_in_the_queue_of_its_first():
    def member(name, queue):
        return pod(name, labels={keys.POD_GROUP: "g", keys.QUEUE: queue}, annotations={keys.MIN_MEMBER: "2"})

    summary, _ = replay([node("a")], [job_of(member("a", "red")), job_of(member("b", "blue"), submit=30)])
    assert summary["queues"]["red"]["completed"] == 2


def test_results_show_a_class_and_a_penalty_over_time():
    summary, _ = replay([node("a")], [job("a", duration=2 * HOUR, queue="q")], objects=[PENALISED, HIGH])
    assert [value for _, value in summary["priority_classes"]["high"]] == [1000, 900, 925, 950, 975]
    result = summary["queues"]["q"]
    assert (result["history"]["penalty"][0], result["penalty"]) == ([0, 100], 25)
    assert result["share"] == pytest.approx((1 - 0.5 ** (2 / 24)) / 4, abs=1e-6)


def test_series_stay_short_and_keep_their_extremes():
    jobs = [job(f"j{i}", submit=9 * HOUR * i, queue="q") for i in range(400)]
    jobs.append(job("twin", submit=9 * HOUR * 7 + 20, queue="q"))
    summary, _ = replay([node("a")], jobs, objects=[PENALISED, HIGH])
    values = [value for _, value in summary["priority_classes"]["high"]]
    assert (len(values) <= 4 * MAX_POINTS, min(values)) == (True, 800)
    assert len(summary["queues"]["q"]["history"]["share"]) <= MAX_POINTS


def test_a_replay_starts_from_a_queues_ledger():
    heavy = replace(queue("a"), ledger=Ledger(at=1.7e9, usage=FrozenMap({GPU: 0.5})))
    _, runs = replay(gpu_nodes(1), [job("a", gpu=1, queue="a"), job("b", gpu=1, queue="b")], objects=[heavy])
    assert starts(runs) == {"b": 0, "a": 100}


def test_a_job_waits_for_its_window_when_nothing_else_is_left():
    _, runs = replay([node("a")], [job("a", queue="q")], objects=[queue("q", windows=[{"from": "22:00"}])])
    assert starts(runs) == {"a": 22 * HOUR}


def test_windows_that_never_overlap_do_not_keep_a_replay_going(monkeypatch):
    monkeypatch.setattr("wattif_sim.control_plane.operator.alarm.MAX_IDLE_WAKES", 20)
    objects = [queue("q", parent="p", windows=[{"days": ["Sat"]}]), queue("p", windows=[{"days": ["Mon"]}])]
    summary, _ = replay([node("a")], [job("a", queue="q")], objects=objects)
    assert summary["pods"]["unschedulable"] == 1
    between = [job("high", queue="q", priority=9), job("low", queue="q"), job("plain", cpu=99, priority=5)]
    summary, _ = replay([node("a")], between, objects=objects)
    assert summary["pods"]["unschedulable"] == 3


def test_a_parent_cycle_is_an_input_error():
    with pytest.raises(InputError, match=r"Queue a: .*cycle, a -> b -> a"):
        replay([node("a")], [], objects=[queue("a", parent="b"), queue("b", parent="a")])


@pytest.mark.parametrize("seed", [1, 3])
def test_a_random_workload_runs_whole_within_its_nodes_and_the_same_each_time(seed, tmp_path):
    rng = random.Random(seed)
    jobs = {}
    for index in range(150):
        gpu, members = rng.choice([(1, 1), (1, 1), (2, 1), (4, 1), (1, 3), (3, 2), (4, 3)])
        duration = rng.randint(60, 4000)
        options = {"priority": rng.choice([0, 0, 0, 5]), "expected_seconds": rng.choice([None, duration])}
        options |= {"gpu": gpu, "members": members, "queue": rng.choice(["q", "a", "b", ""])}
        jobs[f"j{index}"] = job(f"j{index}", rng.randint(0, 50_000), duration, **options)
    objects = [PENALISED, HIGH, queue("a", deserved={GPU: 6}, capability={GPU: 12}), queue("b", weight=3)]
    for name in "one", "two":
        summary, _ = replay(gpu_nodes(4, 4, 4, 4), jobs.values(), objects=objects, out=tmp_path / name)
    assert summary["pods"]["completed"] == summary["pods"]["submitted"]
    assert sum(each["evictions"] for each in summary["queues"].values()) < summary["pods"]["submitted"]
    for name in "pods.csv", "summary.json":
        assert (tmp_path / "one" / name).read_bytes() == (tmp_path / "two" / name).read_bytes()
    rows, together = read_pods(tmp_path / "one"), defaultdict(list)
    assert peak_use(rows, lambda row: jobs[row["group"]].shape.requests[GPU]) <= 4
    for row in rows:
        together[row["group"], row["start"], row["end"]].append(row)
    assert all(len(rows) % jobs[group].members == 0 for (group, _, _), rows in together.items())
