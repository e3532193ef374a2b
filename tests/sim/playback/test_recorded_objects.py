"""Nodes, other objects and the config: as recorded, and as a what-if changes them."""

import pytest

from tests.builders import node_manifest, pod_manifest
from tests.cli.run import wattif
from tests.configs import config_document, profile
from tests.rig import claim_port
from tests.sim.recordings.tape import START, Tape, manifest, noted
from wattif.api import keys
from wattif.api.types.pod_groups import MADE_LABEL
from wattif_sim import Simulation
from wattif_sim.inputs import load_scenario
from wattif_sim.playback.config import config_for
from wattif_sim.recordings.format import ConfigLine, Unread

PACKING = {"NodeResourcesFit": {"scoringStrategy": {"type": "MostAllocated"}}}


@pytest.fixture
def tape(tmp_path):
    return Tape(tmp_path, "a")


def queue(name, usage=None, **spec):
    status = (
        {"status": {"ledger": {"version": 1, "at": START.timestamp() - 5, "usage": usage}}} if usage else {}
    )
    return manifest("Queue", name, spec=spec, **status)


def nodes_of(runs):
    return {name: [run[0] for run in each] for name, each in runs.items()}


def test_nodes_come_change_and_go(tape):
    tape.put(5, node_manifest("a", unschedulable=True))
    tape.pod("p", 6, "b", bound=10, ended=21, how="deleted")
    tape.put(10, node_manifest("b"))
    tape.put(20, node_manifest("b"), deleted=True)
    tape.pod("q", 25, "b", bound=30, ended=31)
    tape.put(30, node_manifest("b"))
    assert tape.replay()[1] == {"p": [("b", 6, 10, 20)], "q": [("b", 25, 30, 31)]}


def test_a_bad_power_curve_is_ignored_as_it_was_live(tape):
    tape.put(None, node_manifest("b", annotations={keys.CPU_WATTS: "lots"}))
    tape.put(None, node_manifest("c", annotations={keys.CPU_WATTS: "360,500"}))
    summary, _ = tape.replay(seconds=1000)
    assert summary["energy_kwh"] == pytest.approx(0.1)
    assert noted(summary, "Node b: annotation wattif.dev/cpu-watts")


def test_a_queue_that_opens_later_admits_then(tape):
    tape.put(1, queue("team", state="Closed"))
    tape.put(2, manifest("Namespace", "default", {"labels": {keys.QUEUE: "team"}}))
    tape.pod("p", 3, "a", bound=20, ended=25)
    tape.put(20, queue("team"))
    summary, runs = tape.replay()
    assert (runs["p"], summary["queues"]["team"]["completed"]) == ([("a", 3, 20, 25)], 1)


def test_a_deleted_object_stops_mattering(tmp_path):
    tape, team = Tape(tmp_path, "a"), manifest("Namespace", "default", {"labels": {"team": "x"}})
    term = {
        "topologyKey": keys.HOSTNAME,
        "labelSelector": {},
        "namespaceSelector": {"matchLabels": {"team": "x"}},
    }
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    tape.put(None, team)
    tape.pod("resident", None, "a")
    tape.pod("p", 1, namespace="other", affinity=apart)
    tape.put(9, team, deleted=True)
    assert tape.replay()[1]["p"] == [("a", 1, 9, None)]


@pytest.mark.parametrize("made", [False, True])
def test_a_gang_starts_together_even_after_its_group_was_cleared_away(tape, made):
    group = manifest("PodGroup", "g", {"labels": {MADE_LABEL: "true"} if made else {}}, spec={"minMember": 2})
    tape.put(2.1 if made else 1, group)
    size = {keys.MIN_MEMBER: "2"} if made else {}
    for name, at in ("g-0", 2), ("g-1", 7):
        tape.pod(name, at, "a", bound=7, ended=10, cpu=2, labels={keys.POD_GROUP: "g"}, annotations=size)
    tape.put(11, group, deleted=True)
    assert tape.replay()[1] == {"g-0": [("a", 2, 7, 10)], "g-1": [("a", 7, 7, 10)]}
    blocker = tape.file("b.json", pod_manifest("blocker", cpu=4, annotations={keys.RUN_FOR: "50"}))
    assert tape.replay("--workload", blocker)[1]["g-0"] == [("a", 2, 50, 53)]


@pytest.mark.parametrize(("heavy", "light"), [("x", "y"), ("y", "x")])
def test_recorded_usage_decides_who_goes_first_even_under_another_spec(tape, heavy, light):
    tape.put(None, queue(heavy, usage={"cpu": 3000}))
    tape.put(None, queue(light, usage={"cpu": 1000}))
    tape.pod("resident", None, "a", cpu=4, ended=10)
    for at, name in enumerate("xy", 1):
        tape.pod(name, at, "a", bound=50, ended=55, cpu=4, labels={keys.QUEUE: name})

    def first(*arguments):
        runs = tape.replay(*arguments)[1]
        return min(runs, key=lambda name: runs[name][0][2])

    assert first() == light
    assert first("--cluster", tape.file("q.json", queue(heavy, weight=2))) == light
    assert first("--cluster", tape.file("q.json", queue(heavy, weight=4))) == heavy


def test_the_operators_penalty_is_not_replayed_on_top_of_the_replays_own(tape):
    original = manifest("PriorityClass", "high", value=1000)
    tape.put(None, original)
    tape.put(5, original, deleted=True)
    marks = {"uid": "second", "annotations": {"wattif.dev/original-value": "1000"}}
    tape.put(5.1, manifest("PriorityClass", "high", marks, value=900))
    tape.put(9, manifest("PriorityClass", "high", {"uid": "third"}, value=2000))
    scenario = load_scenario([], [tape.write()])
    changes = scenario.recording.changes(scenario.origin)
    assert [(change.time, change.item.value, change.deleted) for change in changes] == [(9, 2000, False)]


def test_cluster_files_add_nodes_and_replace_their_namesakes_for_good(tape):
    tape.put(5, node_manifest("a", unschedulable=True))
    for name in "pq":
        tape.pod(name, 10, cpu=6)
    assert nodes_of(tape.replay()[1]) == {"p": [""], "q": [""]}
    more = tape.file("more.json", node_manifest("a", cpu=8), node_manifest("b", cpu=8))
    assert nodes_of(tape.replay("--cluster", more)[1]) == {"p": ["a"], "q": ["b"]}


def test_node_events_take_a_recorded_node_away(tmp_path):
    tape = Tape(tmp_path, "a", "b")
    tape.put(5, node_manifest("a", cpu=64))
    tape.pod("p", 10, "a", ended=15)
    tape.put(20, node_manifest("a"), deleted=True)
    events = {"kind": "NodeEvents", "spec": {"events": [{"at": 0, "action": "remove", "node": "a"}]}}
    assert nodes_of(tape.replay("--cluster", tape.file("less.json", events))[1]) == {"p": ["b"]}


def test_queued_pods_of_one_second_wait_in_the_operators_order(tape):
    tape.pod("resident", None, "a", cpu=4, ended=10)
    for at, name, second in (1.1, "y", 1), (1.2, "x", 1), (2.1, "w", 2):
        pod = pod_manifest(name, cpu=4, labels={keys.QUEUE: "team"})
        pod["metadata"]["creationTimestamp"] = f"2026-03-02T09:00:0{second}Z"
        tape.put(at, pod)
    assert nodes_of(tape.replay()[1]) == {"w": [""], "x": ["a"], "y": [""]}


def test_a_priority_class_in_a_cluster_file_changes_its_pods(tape):
    tape.pod("first", 1, "a", cpu=4, ended=20)
    tape.pod("second", 2, "a", cpu=4, bound=20, ended=21, priorityClassName="batch")
    assert tape.replay()[0]["evictions"] == 0
    raised = tape.file("class.json", manifest("PriorityClass", "batch", value=10))
    assert tape.replay("--cluster", raised)[0]["evictions"] == 1


def test_the_recorded_config_is_used_until_another_is_given(tmp_path):
    tape = Tape(tmp_path, "a", "b")
    tape.line(None, ConfigLine(config_document(profile("packer", args=PACKING))))
    tape.line(50, ConfigLine())
    tape.pod("p", 1, "a", schedulerName="packer")
    tape.pod("q", 2, "a", schedulerName="packer")
    summary, runs = tape.replay()
    assert nodes_of(runs) == {"p": ["a"], "q": ["a"]}
    assert noted(summary, "config changed at 50 s")
    assert Simulation(workload=tape.write()).run().summary["recording"]["placements"]["matched"] == 2
    other = tape.file("config.json", config_document(profile("spreader")))
    assert nodes_of(tape.replay("--config", other)[1]) == {"p": ["a"], "q": ["b"]}


def test_an_address_in_a_recording_is_never_called(tape):
    remote = profile(args={"Remote/cap": {"address": f"127.0.0.1:{claim_port()}"}}, score="Remote/cap")
    tape.line(None, ConfigLine(config_document(remote)))
    result = wattif("replay", "--workload", tape.write())
    assert (result.code, "Remote/cap, and a replay calls no address" in result.err) == (2, True)


def test_a_config_that_needs_plugin_files_names_them(tape):
    tape.line(None, ConfigLine(config_document(profile(score="Cheap")), ("cheap.py",)))
    result = wattif("replay", "--workload", tape.write())
    assert result.code == 2
    assert all(words in result.err for words in ("recording.jsonl:3", "'Cheap'", "--plugin", "cheap.py"))


@pytest.mark.parametrize(
    ("recorded", "given", "minor"),
    [("v1.33.2-gke.1", None, 33), ("v1.33.2", "1.35", 35), ("v1.20.0", None, 34)],
)
def test_the_clusters_version_picks_the_arithmetic(tape, recorded, given, minor):
    scenario = load_scenario([], [tape.write(kube_version=recorded)])
    assert config_for(scenario, None, kube_version=given).kube_minor == minor
    assert any("isn't modelled" in note for note in scenario.notes) == (recorded == "v1.20.0")


def test_what_the_recorder_could_not_read_is_reported(tape):
    tape.line(None, Unread("Service"))
    tape.line(3, Unread("Queue", "odd"))
    summary, _ = tape.replay()
    assert noted(summary, "couldn't read Service objects")
    assert summary["left_out"] == {"Queue that the recorder couldn't parse": 1}


def test_as_a_cluster_file_it_gives_its_snapshot(tape):
    tape.pod("resident", None, "a", ended=5)
    tape.put(1, node_manifest("b"))
    tape.pod("later", 2, "b")
    scenario = load_scenario([tape.write()])
    assert ([node.name for node in scenario.nodes], [pod.name for pod in scenario.resident_pods]) == (
        ["a"],
        ["resident"],
    )
    assert (list(scenario.jobs), scenario.node_events, scenario.recording, scenario.notes) == (
        [],
        [],
        None,
        [],
    )
