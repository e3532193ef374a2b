import copy

import msgspec
import pytest

from tests.builders import node_manifest, pod_manifest
from tests.sim.recordings.tape import event, manifest
from wattif.api import keys
from wattif.api.types.kinds import parse_pod
from wattif_kube import Event
from wattif_recorder.allow_list import AllowList
from wattif_recorder.journal import Journal
from wattif_sim.recordings.format import Bound, Delete, Ended, Put, Unread

SCHEDULED = {"conditions": [{"type": "PodScheduled", "status": "True"}]}


@pytest.fixture
def journal():
    journal = Journal(AllowList(["example.com/*"]))
    journal.in_snapshot = False
    return journal


def kept(journal, manifest):
    (line,) = [line for line in journal.lines(event(manifest)) if isinstance(line, Put)]
    return msgspec.json.decode(line.object)


def test_a_pod_keeps_all_that_scheduling_reads(journal):
    term = {"topologyKey": keys.ZONE, "labelSelector": {}, "namespaceSelector": {}}
    pod = pod_manifest(
        "p",
        gpu=1,
        labels={keys.QUEUE: "q", keys.POD_GROUP: "g"},
        annotations={keys.MIN_MEMBER: "3", keys.EXPECTED_DURATION: "1h", "example.com/tier": "gold"},
        priority=0,
        preemptionPolicy="Never",
        overhead={"cpu": "100m"},
        hostNetwork=True,
        initContainers=[
            {"name": "s", "image": "s", "restartPolicy": "Always", "ports": [{"containerPort": 80}]}
        ],
        tolerations=[{"operator": "Exists"}, {"key": "k", "effect": "NoExecute", "tolerationSeconds": 0}],
        affinity={"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}},
        volumes=[
            {"name": "v", "persistentVolumeClaim": {"claimName": "c"}},
            {"name": "i", "image": {"reference": "r"}},
        ],
        resourceClaims=[{"name": "card"}],
        schedulingGates=[{"name": "example.com/gate"}],
    )
    pod["metadata"]["ownerReferences"] = [
        {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "r", "uid": "u", "controller": True}
    ]
    recorded = parse_pod(kept(journal, pod))
    assert msgspec.structs.asdict(recorded) == msgspec.structs.asdict(parse_pod(pod))


def test_only_listed_annotations_are_kept(journal):
    annotations = {keys.CPU_WATTS: "1,2", "example.com/rack": "7", "wattif.dev/other": "x", "token": "x"}
    found = kept(journal, node_manifest("n", annotations=annotations))["metadata"]["annotations"]
    assert found == {keys.CPU_WATTS: "1,2", "example.com/rack": "7"}


@pytest.mark.parametrize(
    ("before", "noise"),
    [
        (node_manifest("n"), {"status": node_manifest("n")["status"] | {"conditions": [{"type": "Ready"}]}}),
        (manifest("Queue", "q"), {"status": {"ledger": {"version": 1, "at": 5, "usage": {"cpu": 1}}}}),
        (manifest("PodGroup", "g"), {"status": {"phase": "Running"}}),
        (manifest("PodDisruptionBudget", "b"), {"status": {"disruptionsAllowed": 2}}),
        (manifest("ReplicaSet", "r"), {"spec": {"replicas": 3}}),
        (
            pod_manifest("p", schedulingGates=[{"name": keys.GATE}]),
            pod_manifest("p", annotations={keys.PLANNED_NODE: "n", keys.ADMITTED: "true"}),
        ),
        (
            pod_manifest("p", memory=None, nodeName="n"),
            {
                "status": {
                    "phase": "Running",
                    "containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": "1"}}}],
                }
            },
        ),
    ],
)
def test_status_and_the_operators_marks_add_nothing(journal, before, noise):
    assert journal.lines(event(before))
    assert journal.lines(event(before | noise)) == []


def test_a_pod_that_is_being_shrunk_keeps_what_it_still_holds(journal):
    status = {"containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": "3"}}}]}
    assert parse_pod(kept(journal, pod_manifest("p", cpu=1) | {"status": status})).requests["cpu"] == 3000


@pytest.mark.parametrize(
    ("status", "may_be_late", "pinned"),
    [({}, False, True), (SCHEDULED, False, True), ({}, True, True), (SCHEDULED, True, False)],
)
def test_a_pod_first_seen_bound_was_pinned_unless_its_binding_was_missed(
    journal, status, may_be_late, pinned
):
    lines = journal.lines(event(pod_manifest("p", nodeName="n") | {"status": status}), may_be_late)
    assert lines[1:] == [Bound("Pod-p", "n", pinned)]


def test_a_pod_ends_once_and_then_is_forgotten(journal):
    for number in range(50):
        pod = pod_manifest(f"p{number}", nodeName="n")
        journal.lines(event(pod))
        done = copy.deepcopy(pod) | {"status": {"phase": "Failed"}}
        assert journal.lines(event(done)) == [Ended(f"Pod-p{number}", "failed")]
        assert journal.lines(event(done)) == journal.lines(event(done, deleted=True)) == []
    assert len(journal) == 0


def test_objects_that_a_relist_finds_gone_are_marked_late(journal):
    journal.lines(event(pod_manifest("p")))
    journal.lines(event(node_manifest("n")))
    assert journal.lines(Event("Pod", "default", "p", "Pod-p", "1", True)) == [
        Ended("Pod-p", "deleted", late=True)
    ]
    assert journal.lines(Event("Node", "", "n", "Node-n", "1", True)) == [Delete("Node", "n", late=True)]
    assert len(journal) == 0


def test_an_object_that_cannot_be_parsed_is_named_once(journal):
    odd = Event("Queue", "", "odd", "u", "1", error="bad", raw=msgspec.Raw(b"{}"))
    assert (journal.lines(odd), journal.lines(odd)) == ([Unread("Queue", "odd")], [])
