"""Each check passes on a sound cluster, and fails on the loss that it is for."""

import math

import pytest

from tests.builders import pod_manifest
from tests.live.faults.invariants import Checker, unfinished_jobs, wrong_charges
from tests.live.faults.schedule import KINDS, schedule
from tests.live.faults.stream import Submission, job_manifest
from tests.live.faults.view import View
from wattif.api import keys

TIMEOUT, SLACK = 10, 1
RUNNING, PENDING = {"phase": "Running"}, {"phase": "Pending", "node": None}
PARTLY_BOUND = {"the gang g is partly bound for too long"}


def named(name, **fields):
    return {"metadata": {"name": name, "uid": f"uid-{name}"}, **fields}


@pytest.fixture
def view():
    view = View()
    queues = {
        "both": {"capability": {"cpu": 4}},
        "red": {
            "capability": {"cpu": 3},
            "parent": "both",
            "priorityClassName": "c",
            "penalty": {"perRun": 10},
        },
        "blue": {"capability": {"cpu": 3}, "parent": "both"},
    }
    view.update("Queue", [named(name, spec=spec) for name, spec in queues.items()])
    view.update("PriorityClass", [named("c", value=100)])
    return view


def add_gang(view, name, *members, queue="red", conditions=()):
    def pod(index, phase, node="a", **metadata):
        labels = {keys.QUEUE: queue, keys.POD_GROUP: name}
        manifest = pod_manifest(f"{name}-{index}", labels=labels, **({"nodeName": node} if node else {}))
        return manifest | {"metadata": manifest["metadata"] | metadata, "status": {"phase": phase}}

    job = job_manifest(Submission(name, queue, len(members), True))
    view.update("Job", [job | {"status": {"conditions": conditions}}])
    view.update("PodGroup", [named(name, spec={"scheduleTimeoutSeconds": TIMEOUT})])
    view.update("Pod", [pod(index, **member) for index, member in enumerate(members)])


def violations(view, *times, all_back_at=-math.inf):
    checker = Checker(SLACK)
    checker.all_back_at = all_back_at
    for now in times:
        checker.check(view, now)
    return checker.violations


@pytest.mark.parametrize(
    ("red", "blue", "over"),
    [
        ([RUNNING] * 3, [RUNNING], None),
        ([RUNNING] * 3 + [PENDING, {"phase": "Succeeded"}, {"phase": "Failed"}], [], None),
        ([RUNNING] * 3 + [{"phase": "Pending"}], [], "red has 4"),
        ([RUNNING] * 3 + [RUNNING | {"deletionTimestamp": "now"}], [], "red has 4"),
        ([RUNNING] * 3, [RUNNING] * 2, "both has 5"),
    ],
)
def test_a_quota_is_exceeded_at_once_even_during_a_fault(view, red, blue, over):
    add_gang(view, "r", *red)
    add_gang(view, "b", *blue, queue="blue")
    wanted = {f"the queue {over} cores bound, which is over its capability"} if over else set()
    assert violations(view, 0, all_back_at=math.inf) == wanted


@pytest.mark.parametrize(
    ("other", "wanted"),
    [
        (RUNNING, set()),
        ({"phase": "Succeeded"}, set()),
        (PENDING, PARTLY_BOUND),
        ({"phase": "Failed"}, PARTLY_BOUND),
        (RUNNING | {"deletionTimestamp": "now"}, PARTLY_BOUND),
    ],
)
def test_a_gang_may_be_partly_bound_only_until_its_timeout(view, other, wanted):
    add_gang(view, "g", RUNNING, other)
    assert violations(view, 0, TIMEOUT + SLACK) == set()
    assert violations(view, 0, TIMEOUT + SLACK + 0.1) == wanted


def test_a_gangs_time_runs_from_when_every_part_is_back(view):
    add_gang(view, "g", RUNNING, PENDING)
    assert violations(view, 0, 105, all_back_at=100) == set()
    assert violations(view, 0, 115, all_back_at=100) == PARTLY_BOUND


def test_a_class_may_be_missing_only_for_a_moment(view):
    assert violations(view, 0, 100) == set()
    view.update("PriorityClass", gone=[named("c")])
    assert violations(view, 0, SLACK) == set()
    assert violations(view, 0, SLACK + 0.1) == {"the PriorityClass c is missing for too long"}


def test_a_job_that_failed_or_vanished_has_not_finished(view):
    for name in ("Complete", "Failed"):
        add_gang(view, name, conditions=[{"type": name, "status": "True"}])
    assert list(unfinished_jobs(view, ["Complete", "Failed", "gone"])) == [
        "the Job Failed is not complete; its pods are []",
        "the Job gone is not complete; its pods are []",
    ]


@pytest.mark.parametrize(
    ("penalty", "charged", "value", "wanted"),
    [
        (19.99, "ab", 80, []),
        (30, "ab", 80, ["the queue red was charged 3 times for 2 starts"]),
        (10, "ab", 80, ["the queue red was charged 1 times for 2 starts"]),
        (20, "a", 80, ["the start of b was not charged"]),
        (20, "ab", 90, ["the class of the queue red is worth 90, not 80"]),
    ],
)
def test_each_start_is_charged_once(view, penalty, charged, value, wanted):
    add_gang(view, "a", RUNNING)
    add_gang(view, "b", {"phase": "Succeeded"})
    add_gang(view, "never-whole", RUNNING, PENDING)
    ledger = {"penalty": penalty, "charged": [{"uid": f"uid-{name}"} for name in charged]}
    view.update("Queue", [view.objects["Queue"]["red"] | {"status": {"ledger": ledger}}])
    view.update("PriorityClass", [named("c", value=value)])
    assert list(wrong_charges(view, 100)) == wanted


def test_a_seed_decides_the_faults_and_every_kind_comes_first():
    assert list(schedule(1, 20)) == list(schedule(1, 20)) != list(schedule(2, 20))
    assert {fault.kind for fault in schedule(3, len(KINDS))} == set(KINDS)
