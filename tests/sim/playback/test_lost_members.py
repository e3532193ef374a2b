"""A gang's member that goes for a cause outside admission. Node a has 4 cores, and each pod here takes 2."""

import pytest

from tests.builders import node_manifest, pod_manifest
from tests.sim.recordings.logged_tape import LoggedTape
from tests.sim.recordings.tape import manifest
from wattif.api import keys

MEMBER = {"cpu": 2, "priority": 0, "labels": {keys.QUEUE: "default", keys.POD_GROUP: "g"}}
OTHER = {"cpu": 2, "priority": 0, "labels": {keys.QUEUE: "default"}}
DRAINED = {"phase": "Failed", "conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "x"}]}
CRASHED = {"phase": "Failed"}
SUCCEEDED = {"phase": "Succeeded"}


def member(tape, name, at, bound, ended, status=SUCCEEDED):
    """A pod of one Job. With no `at` and `bound`, it runs when the recording begins."""

    def version(**fields):
        pod = pod_manifest(name, **MEMBER, **fields)
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "job", "uid": "job", "controller": True}
        pod["metadata"]["ownerReferences"] = [owner]
        return pod

    if at is not None:
        tape.put(at, version())
    tape.put(bound, version(nodeName="a"))
    last = version(nodeName="a")
    if status is DRAINED:
        last["metadata"]["deletionTimestamp"] = "2026-03-02T09:01:00Z"
        tape.put(ended - 1, last)
    tape.put(ended, last | {"status": status})


@pytest.fixture
def tape(tmp_path):
    tape = LoggedTape(tmp_path, "a")
    tape.put(None, manifest("PodGroup", "g", spec={"minMember": 2}))
    return tape


@pytest.mark.parametrize("status", [DRAINED, CRASHED], ids=["drained", "crashed"])
@pytest.mark.parametrize("at, bound", [(1, 1.3), (None, None)], ids=["recorded start", "already running"])
def test_its_room_is_kept_for_its_replacement(tape, status, at, bound):
    member(tape, "stays", at, bound, ended=40)
    member(tape, "goes", at, bound, ended=10, status=status)
    tape.pod("other", 5, "a", bound=30.3, ended=60, **OTHER)
    member(tape, "again", 20, bound=20.3, ended=30)
    tape.cycle(1.1, admits="stays=a goes=a" if at else "")
    for time, admits in ((1.4, ""), (5.1, ""), (10.1, ""), (20.1, "again=a"), (30.1, "other=a")):
        tape.cycle(time, admits=admits)
    summary, runs = tape.replay()
    assert (runs["again"], runs["other"]) == ([("a", 20, 20.3, 30)], [("a", 5, 30.3, 60)])
    assert summary["evictions"] == 0


def test_one_that_was_never_replaced_counts_as_done(tape):
    """As when it exits 0 on SIGTERM."""
    member(tape, "stays", 1, 1.3, ended=200)
    member(tape, "goes", 1, 1.3, ended=10, status=DRAINED)
    tape.pod("other", 5, "a", bound=10.3, ended=60, **OTHER)
    for time, admits in ((1.1, "stays=a goes=a"), (1.4, ""), (5.1, ""), (10.1, "other=a")):
        tape.cycle(time, admits=admits)
    _, runs = tape.replay()
    assert (runs["stays"], runs["other"]) == ([("a", 1, 1.3, 200)], [("a", 5, 10.3, 60)])


def test_a_gang_that_runs_early_is_not_evicted_for_want_of_the_recorded_replacement(tape):
    tape.pod("first", 0.5, "a", bound=0.8, ended=300, **OTHER | {"cpu": 4})
    member(tape, "stays", 1, 300.3, ended=500)
    member(tape, "goes", 1, 300.3, ended=310, status=DRAINED)
    member(tape, "again", 320, bound=320.3, ended=500)
    for time, admits in ((0.6, "first=a"), (1.1, ""), (300.1, "stays=a goes=a"), (320.1, "again=a")):
        tape.cycle(time, admits=admits)
    summary, runs = tape.replay("--cluster", tape.file("more.json", node_manifest("b")))
    assert (runs["stays"], summary["evictions"]) == ([("b", 1, 1.3, 201)], 0)


def test_replacements_that_start_together_are_not_another_gang(tape):
    tape.put(None, node_manifest("b"))
    member(tape, "stays", 1, 1.3, ended=40)
    for name in "xy":
        member(tape, f"goes-{name}", 1, 1.3, ended=10, status=DRAINED)
        member(tape, f"again-{name}", 20, 20.3, ended=30)
    tape.cycle(1.1, admits="stays=a goes-x=a goes-y=a")
    tape.cycle(20.1, admits="again-x=a again-y=a")
    summary, runs = tape.replay()
    assert runs["again-x"][0][2] == runs["again-y"][0][2] == 20.3
    assert summary["gangs"] == {"started": 1, "largest": 3}


def test_evictions_of_members_that_ran_before_the_recording_count_for_their_queue(tape):
    for name in "xy":
        member(tape, name, None, None, ended=40)
    tape.pod("urgent", 5, "a", bound=6, **OTHER | {"priority": 100})
    tape.cycle(5.1)
    summary, _ = tape.replay()
    assert summary["evictions"] == summary["queues"]["default"]["evictions"] == 2
