"""A Job's gang that is drained or evicted, as tests/live/operator/test_real_jobs.py sees it on a cluster."""

import pytest

from tests.builders import node_manifest
from tests.sim.worlds import autoscaler, events, group, manifest, play, template
from wattif.api import keys
from wattif.errors import InputError

IGNORE = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}
IGNORES = {"podFailurePolicy": {"rules": [IGNORE]}}
EXITS_0 = {keys.SIGTERM_EXIT_CODE: "0"}
NODES = [node_manifest(name, cpu=4) for name in "abc"]


def gang_job(size, annotations=None, cpu=1, **spec):
    annotations = {keys.MIN_MEMBER: str(size)} | (annotations or {})
    pods = template(1000, {keys.POD_GROUP: "g"}, annotations=annotations, cpu=cpu, restartPolicy="Never")
    return manifest(
        "Job", template=pods, completions=size, parallelism=size, completionMode="Indexed", **spec
    )


def drained(tmp_path, job, *nodes):
    """The gang starts on a and b, and c comes when `nodes` go."""
    changes = [(100, "add", "c", {"template": NODES[2]}), *((100, "remove", node) for node in nodes)]
    return play(tmp_path, [*NODES[:2], events(*changes)], [job])


def test_the_healthy_half_of_a_gang_waits_out_the_back_off(tmp_path):
    played = drained(tmp_path, gang_job(8), "a")
    assert sorted(played.spans) == [(0, 100)] * 4 + [(0, 1000)] * 4 + [(180, 1180)] * 4
    assert played.controller("Job").items() >= {"status": "Complete", "failed": 4}.items()


def test_every_evicted_pod_is_a_failure(tmp_path):
    job = drained(tmp_path, gang_job(8), "a", "b").controller("Job")
    assert (job["status"], job["failed"]) == ("BackoffLimitExceeded", 8)


def test_an_ignored_eviction_still_lengthens_the_back_off(tmp_path):
    played = drained(tmp_path, gang_job(2, cpu=4, backoffLimit=0, **IGNORES), "a")
    assert played.spans[-1] == (110, 1110)


@pytest.mark.parametrize(("codes", "status"), [([143], "Complete"), ([42], "PodFailurePolicy")])
def test_an_earlier_rule_on_exit_codes_meets_the_evicted_pod_first(tmp_path, codes, status):
    rule = {"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": codes}}
    job = gang_job(8, podFailurePolicy={"rules": [rule, IGNORE]})
    assert drained(tmp_path, job, "a").controller("Job")["status"] == status


@pytest.mark.parametrize(
    ("annotations", "spec", "made_again"),
    [
        (EXITS_0, {}, 0),
        (EXITS_0 | {keys.SIGTERM_DELAY: "5s"}, IGNORES, 0),
        (EXITS_0 | {keys.SIGTERM_DELAY: "5s"}, {}, 4),
        (EXITS_0 | {keys.SIGTERM_DELAY: "1h"}, IGNORES, 4),
    ],
    ids=["at once", "awaited", "counted as failed first", "killed first"],
)
def test_members_that_exit_0_never_cost_the_others_their_run(tmp_path, annotations, spec, made_again):
    played = drained(tmp_path, gang_job(8, annotations, **spec), "a")
    assert played.spans.count((0, 1000)) == 4
    job = played.controller("Job")
    assert (job["status"], job["pods_created"]) == ("Complete", 8 + made_again)
    assert ("keeps no room in a replay" in played.notes) == (keys.SIGTERM_DELAY in annotations)


def test_a_gang_comes_back_without_the_members_that_are_done(tmp_path):
    changes = events((100, "remove", "a"), (200, "fail", "b"), (300, "add", "c", {"template": NODES[2]}))
    played = play(tmp_path, [*NODES[:2], changes], [gang_job(8, EXITS_0)])
    assert played.spans[8:] == [(300, 1300)] * 4
    assert played.controller("Job")["status"] == "Complete"


def test_a_bad_exit_code_is_refused(tmp_path):
    with pytest.raises(InputError, match="sigterm-exit-code: '300' is not a number from 0 to 255"):
        play(tmp_path, NODES, [gang_job(2, {keys.SIGTERM_EXIT_CODE: "300"})])


@pytest.mark.parametrize(
    ("annotations", "is_drained"),
    [
        ({}, False),
        ({keys.DO_NOT_DISRUPT: "true"}, False),
        ({keys.SAFE_TO_EVICT: "true"}, True),
        ({keys.DO_NOT_DISRUPT: "false"}, True),
    ],
)
def test_the_autoscaler_drains_a_gang_only_if_the_webhook_would_let_it(tmp_path, annotations, is_drained):
    job = gang_job(2, annotations, cpu="500m")
    cluster = [group(count=2, most=2), autoscaler(drain=True, scaleDownAfter=60)]
    played = play(tmp_path, cluster, [job])
    assert {node for _, node, start, _ in played.runs if start == 0} == {"g-1", "g-2"}
    assert played.summary["evictions"] == is_drained
    assert played.controller("Job")["status"] == "Complete"
