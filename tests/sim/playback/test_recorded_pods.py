"""What becomes of each kind of recorded pod."""

import pytest

from tests.builders import node_manifest, pod_manifest
from tests.sim.recordings.tape import Tape, noted
from wattif.api import keys

THEIRS = {"schedulerName": "default-scheduler"}


@pytest.fixture
def tape(tmp_path):
    return Tape(tmp_path, "a", "b")


@pytest.fixture
def one_node(tmp_path):
    return Tape(tmp_path, "a")


def test_a_run_lasts_from_the_binding_to_the_end_whatever_the_pod_claims(tape):
    tape.pod("p", 10, "a", bound=40, ended=47, annotations={keys.RUN_FOR: "1h"})
    summary, runs = tape.replay()
    assert runs == {"p": [("a", 10, 10, 17)]}
    assert (summary["pods"]["completed"], summary["makespan_seconds"]) == (1, 17)


def test_the_control_planes_lag_does_not_move_an_end_past_the_next_arrival(tape):
    tape.pod("first", 1, "a", bound=1.5, ended=5)
    tape.pod("second", 4.9, "b", ended=6)
    summary, runs = tape.replay()
    assert runs == {"first": [("a", 1, 1, 5)], "second": [("b", 4.9, 4.9, 6)]}
    assert summary["recording"]["placements"]["match_rate"] == 1


def test_a_pod_that_goes_elsewhere_ends_all_the_same_and_is_named(tape):
    tape.pod("p", 1, "b", bound=1.5, ended=5)
    tape.pod("q", 10, "a", ended=11)
    summary, runs = tape.replay()
    assert runs["p"] == [("a", 1, 1, 5)]
    assert summary["recording"]["placements"] == {
        "compared": 2,
        "matched": 1,
        "match_rate": 0.5,
        "only_in_replay": 0,
        "differences": [{"pod": "default/p", "recorded": "b", "replayed": "a"}],
    }


def test_pods_of_one_second_keep_their_order(tape):
    tape.pod("z", 1.000001, "a")
    tape.pod("y", 1.000002, "b")
    assert tape.replay()[0]["recording"]["placements"]["matched"] == 2


def test_pods_that_outlast_the_recording_keep_running_or_waiting(one_node):
    one_node.pod("runs", 1, "a", cpu=3)
    one_node.pod("waits", 2, cpu=3)
    summary, runs = one_node.replay(seconds=60)
    assert runs == {"runs": [("a", 1, 1, None)], "waits": [("", 2, None, None)]}
    assert summary["makespan_seconds"] == 60
    counts = summary["recording"]["pods"]
    assert (counts["running_at_end"], counts["waiting_at_end"]) == (1, 1)
    assert noted(summary, "still running when the recording ended: 1")
    assert noted(summary, "still waiting when the recording ended: 1")


def test_a_pod_deleted_while_it_waited_goes_then_even_if_the_replay_starts_it(tape):
    tape.pod("huge", 1, cpu=64, ended=5, how="deleted")
    tape.pod("small", 2, ended=9, how="deleted")
    summary, runs = tape.replay()
    assert runs == {"huge": [("", 1, None, None)], "small": [("a", 2, 2, 9)]}
    assert summary["recording"]["pods"]["deleted_waiting"] == 2
    assert summary["recording"]["placements"]["only_in_replay"] == 1


def test_the_snapshots_pods_hold_their_room_until_they_end(one_node):
    one_node.pod("resident", None, "a", cpu=3, ended=30, **THEIRS)
    one_node.put(None, pod_manifest("done", cpu=3, nodeName="a") | {"status": {"phase": "Succeeded"}})
    one_node.pod("elsewhere", None, "no-such-node")
    waiting = one_node.pod("waiting", None, cpu=3)
    one_node.put(30, waiting | {"spec": waiting["spec"] | {"nodeName": "a"}})
    summary, runs = one_node.replay()
    assert runs == {"waiting": [("a", 0, 30, None)]}
    assert summary["recording"]["pods"]["bound_before"] == 1
    assert summary["left_out"] == {"pod bound to a node that the recording doesn't have": 1}


def test_other_schedulers_pods_stay_unless_taken_over(tape):
    tape.pod("theirs", 1, "b", bound=20, ended=30, labels={keys.POD_GROUP: "unknown"}, **THEIRS)
    tape.pod("never", 2, schedulerName="volcano")
    tape.pod("pinned", 3, nodeName="b", ended=4)
    tape.pod("ours", 5, "a", ended=6)
    summary, runs = tape.replay()
    assert runs == {"theirs": [("b", 20, 20, 30)], "pinned": [("b", 3, 3, 4)], "ours": [("a", 5, 5, 6)]}
    assert (summary["recording"]["placements"]["compared"], summary["recording"]["pods"]["kept_on_node"]) == (
        1,
        2,
    )
    assert list(summary["left_out"].values()) == [1]

    summary, runs = tape.replay("--take-over")
    assert runs["theirs"] == [("a", 1, 1, 11)]
    assert runs["never"] == [("b", 2, 2, None)]
    assert runs["pinned"] == [("b", 3, 3, 4)]
    assert summary["left_out"] == {}
    assert noted(summary, "start one by one")


def test_a_pod_arrives_when_others_lift_their_gates(tape):
    gated = tape.pod("p", 1, schedulingGates=[{"name": "example.com/quota"}])
    tape.put(
        20, gated | {"spec": gated["spec"] | {"schedulingGates": [], "nodeSelector": {keys.HOSTNAME: "b"}}}
    )
    assert tape.replay()[1] == {"p": [("b", 20, 20, None)]}


@pytest.mark.parametrize("arrives", [None, 1])
def test_a_resize_frees_room(one_node, arrives):
    one_node.pod("big", arrives, "a", cpu=4)
    one_node.pod("next", 2, "a", bound=10, cpu=2)
    one_node.put(10, pod_manifest("big", cpu=1, nodeName="a", priority=0))
    assert one_node.replay()[1]["next"] == [("a", 2, 10, None)]


def test_a_terminating_pod_keeps_its_room_and_no_longer_counts_for_spreading(tape):
    spread = {"maxSkew": 1, "topologyKey": keys.HOSTNAME, "whenUnsatisfiable": "DoNotSchedule"}
    web = {
        "labels": {"app": "web"},
        "topologySpreadConstraints": [spread | {"labelSelector": {"matchLabels": {"app": "web"}}}],
    }
    old = tape.pod("old", 1, "a", cpu=3, **web)
    tape.put(5, old | {"metadata": old["metadata"] | {"deletionTimestamp": "2026-03-02T09:00:35Z"}})
    tape.pod(
        "new",
        2,
        nodeSelector={keys.HOSTNAME: "a"},
        **web
        | {
            "topologySpreadConstraints": [
                web["topologySpreadConstraints"][0] | {"nodeAffinityPolicy": "Ignore"}
            ]
        },
    )
    tape.pod("large", 6, cpu=2, nodeSelector={keys.HOSTNAME: "a"})
    runs = tape.replay()[1]
    assert (runs["new"], runs["large"]) == ([("a", 2, 5, None)], [("", 6, None, None)])


def test_a_real_victim_is_not_doubled_by_its_replacement(one_node):
    one_node.pod("victim", 1, "a", cpu=3, ended=11, how="evicted")
    one_node.pod("urgent", 10, "a", bound=11, ended=20, cpu=3, priority=100)
    one_node.pod("replacement", 12, "a", bound=20, ended=25, cpu=3)
    summary, runs = one_node.replay()
    assert runs["victim"] == [("a", 1, 1, 10)]
    assert (runs["replacement"], summary["evictions"]) == ([("a", 12, 20, 25)], 1)


def test_a_victim_of_the_replay_alone_runs_again(tape):
    tape.pod("victim", 1, "a", cpu=3, ended=16)
    tape.pod("urgent", 10, "b", ended=20, cpu=3, priority=100)
    smaller = tape.file("b.json", node_manifest("b", cpu=1))
    summary, runs = tape.replay("--cluster", smaller)
    assert runs["victim"] == [("a", 1, 1, 10), ("a", 1, 20, 35)]
    assert summary["recording"]["placements"]["compared"] == 2


def test_speedup_and_scale_raise_the_load_and_copies_are_not_compared(tape):
    tape.pod("ours", 40, "a", ended=50)
    tape.pod("theirs", 60, "b", bound=80, ended=90, **THEIRS)
    summary, runs = tape.replay("--speedup", 4, "--scale", 2)
    assert runs == {
        "ours": [("a", 10, 10, 20)],
        "ours.copy2": [("b", 10, 10, 20)],
        "theirs": [("b", 20, 20, 30)],
    }
    assert summary["recording"]["placements"]["compared"] == 1
    assert list(summary["left_out"].values()) == [1]


def test_until_cuts_it_short(tape):
    tape.pod("p", 1, "a", ended=50)
    tape.pod("q", 60, "a", ended=70)
    summary, runs = tape.replay("--until", 20)
    assert (runs, summary["makespan_seconds"]) == ({"p": [("a", 1, 1, None)]}, 20)


def test_a_pod_that_outlasts_the_recording_is_not_called_endless(tape):
    tape.pod("recorded", 1, "a", bound=1.1)
    summary, _ = tape.replay()
    assert noted(summary, "still running when the recording ended: 1")
    assert not noted(summary, "run until they are deleted")
    summary, _ = tape.replay("--workload", tape.file("more.json", pod_manifest("endless")))
    assert noted(summary, "run until they are deleted: 1.")
