"""Cases worked by hand. News takes 3 s to reach the scheduler, a bind 9 s, and a pod's end 7 s."""

import pytest

from tests.builders import node_manifest
from tests.sim.worlds import events, manifest, save, table, timed_pod
from wattif_sim import Simulation

A, B = node_manifest("a"), node_manifest("b")
DELAYS = {"apiToStorage": 1, "storageToScheduler": 2, "schedulerToApi": 3, "apiToNode": 4}

plain_and_queued = pytest.mark.parametrize("queued", [False, True], ids=["plain", "queued"])


def timing(queued=False, **spec):
    return manifest("Simulation", queueAll=queued, **spec)


def means(played):
    return [played.summary[f"{part}_seconds"]["mean"] for part in ("wait", "queue", "scheduling")]


@plain_and_queued
def test_the_scheduler_sees_room_late(play, queued):
    played = play([A, timing(queued, delays=DELAYS)], table(("x", 0, 100, 4), ("y", 1, 100, 4)))
    assert played.spans == [(12, 112), (128, 228)]
    assert means(played) == [(12 + 127) / 2, (3 + 118) / 2, 9]


@plain_and_queued
def test_decisions_wait_for_the_period(play, queued):
    played = play(
        [A, timing(queued, schedulingPeriod=10)], table(("x", 0, 15, 4), ("y", 1, 10, 4), ("z", 31, 1, 4))
    )
    assert played.spans == [(0, 15), (20, 30), (40, 41)]
    assert means(played) == pytest.approx([28 / 3, 28 / 3, 0])


@plain_and_queued
def test_attempts_take_turns(play, queued):
    settings = timing(queued, attemptTime=1, attemptTimePerNode=0.5)
    played = play([A, B, settings], table(("x", 0, 10, 1), ("y", 0, 10, 1), ("z", 0, 10, 1)))
    assert played.spans == [(2, 12), (4, 14), (6, 16)]
    assert means(played) == [4, 2, 2]


def test_a_failed_attempt_takes_its_time_too(play):
    assert play([A, timing(attemptTime=2)], table(("huge", 0, 10, 9), ("x", 0, 10, 1))).spans == [(4, 14)]


def test_a_gang_starts_together_however_long_its_attempts_take(play):
    played = play([A, B, timing(attemptTime=2)], table(("gang", 0, 10, 4, 2)))
    assert played.spans == [(4, 14), (4, 14)]


@plain_and_queued
def test_a_preemptor_waits_for_news_of_its_victims_end(play, queued):
    def created(pod, second):
        pod["metadata"]["creationTimestamp"] = f"2024-01-01T00:00:{second:02}Z"
        return pod

    pods = [created(timed_pod("low", 100, cpu=4), 0), created(timed_pod("high", 10, cpu=4, priority=9), 50)]
    played = play([A, timing(queued, delays=DELAYS)], pods)
    assert played.runs == [("low", "a", 12, 53), ("high", "a", 69, 79), ("low", "a", 95, 195)]


def test_a_new_node_is_known_late(play):
    cluster = [events((100, "add", "a", {"template": A})), timing(delays=DELAYS)]
    assert play(cluster, table(("x", 0, 10, 1))).spans == [(114, 124)]


@plain_and_queued
def test_the_scheduler_binds_to_a_node_that_it_does_not_know_is_dead(play, queued):
    played = play([A, B, events((50, "fail", "a")), timing(queued, delays=DELAYS)], table(("x", 0, 100, 1)))
    # It is bound to a again at 57, since a is missed only at 63. That fails at 66, which is known at 73.
    assert played.runs == [("x", "a", 12, 50), ("x", "b", 82, 182)]
    assert played.summary["node_failure_losses"] == 2


def test_a_pod_deleted_on_its_way_to_the_scheduler_never_runs(tmp_path):
    simulation = Simulation(save(tmp_path, "cluster", [A, timing(delays=DELAYS)]))
    simulation.add_pod(timed_pod("x", 10))
    simulation.at(1, lambda: simulation.remove_pod("x"))
    pods = simulation.run().summary["pods"]
    assert (pods["deleted"], pods["completed"], pods["unschedulable"]) == (1, 0, 0)
