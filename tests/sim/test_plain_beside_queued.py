"""Plain pods and queued groups that want the same room."""

import pytest
from msgspec.structs import replace

from tests.builders import node, pod
from tests.sim.replays import job, replay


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


def test_a_queued_victim_of_a_plain_pod_starts_elsewhere_at_once():
    jobs = [job("victim", queue="team"), job("urgent", 10, 500, cpu=4, priority=100)]
    _, runs = replay([node("a"), node("b", cpu="2")], jobs)
    assert runs == [("victim", "a", 0, 10), ("victim", "b", 10, 110), ("urgent", "a", 10, 510)]


def test_a_bound_pod_of_the_cluster_files_counts_when_it_is_evicted():
    resident = replace(pod("resident", cpu="4"), node_name="a")
    summary, _ = replay([node("a")], [plain(10, priority=100)], resident_pods=[resident])
    assert (summary["evictions"], summary["pods"]["submitted"]) == (1, 1)
