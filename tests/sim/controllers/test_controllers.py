import pytest

from tests.builders import node_manifest
from tests.sim.worlds import events, manifest, table, template, timed_pod
from wattif.api import keys
from wattif.errors import InputError
from wattif_sim.core import sim_keys

A, B = node_manifest("a"), node_manifest("b")


def names(played):
    return [run[0] for run in played.runs]


@pytest.mark.parametrize("kind", ["Deployment", "ReplicaSet", "StatefulSet"])
def test_replicas_are_spread_and_replaced(play, kind):
    played = play(
        [A, B, events((50, "fail", "a"))],
        [manifest(kind, replicas=2, template=template(cpu="1m", memory="1Mi"))],
        until=80,
    )
    assert [run[1:] for run in played.runs] == [("a", 0, 50), ("b", 0, None), ("b", 50, None)]
    assert played.summary["makespan_seconds"] == 80


def test_a_workload_that_never_ends_says_so(play):
    played = play([A], [manifest("Deployment", replicas=5, template=template())])
    assert (played.summary["pods"]["running"], played.summary["pods"]["unschedulable"]) == (4, 1)
    assert "--until" in played.notes


def test_replicas_that_end_come_back_until_the_end_or_while_other_work_lasts(play):
    churning = [manifest("Deployment", template=template(40))]
    assert play([A], churning, until=100).spans == [(0, 40), (40, 80), (80, None)]
    assert play([A], churning).spans == [(0, 40)]
    assert play([A], churning, table(("other", 0, 50, 1))).spans == [(0, 40), (0, 50), (40, 80)]


@pytest.mark.parametrize(("policy", "submitted"), [("OrderedReady", 2), ("Parallel", 3)])
def test_a_stateful_set_waits_for_each_pod_unless_it_is_parallel(play, policy, submitted):
    pods = {"template": template(cpu=3), "ordinals": {"start": 5}, "volumeClaimTemplates": [{}]}
    played = play([A], [manifest("StatefulSet", replicas=3, podManagementPolicy=policy, **pods)])
    assert (names(played), played.summary["unmodelled"]) == (["x-5"], {"volumes": submitted})


def test_a_controller_saved_with_its_owner_is_not_doubled(play):
    replica_set = manifest("ReplicaSet", "x-abc", replicas=2, template=template())
    replica_set["metadata"]["ownerReferences"] = [{"kind": "Deployment", "name": "x", "controller": True}]
    assert len(play([A], [replica_set, manifest("Deployment", replicas=2, template=template())]).runs) == 2


def test_controllers_are_created_at_their_time(play):
    jobs = [manifest("Job", name, template=template(5)) for name in "xy"]
    jobs[0]["metadata"]["creationTimestamp"] = "2024-01-01T00:01:00Z"
    jobs[1]["metadata"]["creationTimestamp"] = "2024-01-01T00:00:00Z"
    jobs.append(manifest("Job", "z", {sim_keys.SUBMIT_AT: "2m"}, template=template(5)))
    assert [(run[0], run[2]) for run in play([A], jobs).runs] == [("y-0", 0), ("x-0", 60), ("z-0", 120)]


def test_a_daemon_set_follows_the_nodes(play):
    on, off = {"labels": {"role": "worker"}}, {"labels": {"role": None}}
    cluster = [
        node_manifest("cordoned", unschedulable=True, **on),
        node_manifest("tainted", taints=[{"key": "k", "effect": "NoSchedule"}], **on),
        A,
        events(
            (10, "label", "a", on),
            (20, "add", "b", {"template": node_manifest("b", **on)}),
            (
                25,
                "taint",
                "b",
                {"taints": [{"key": "node.kubernetes.io/unreachable", "effect": "NoExecute"}]},
            ),
            (30, "label", "a", off),
            (900, "remove", "b"),
        ),
    ]
    played = play(cluster, [manifest("DaemonSet", template=template(nodeSelector=on["labels"]))])
    assert [run[1:] for run in played.runs] == [("cordoned", 0, None), ("a", 10, 30), ("b", 20, 900)]
    assert played.summary["pods"]["submitted"] == 3


def test_a_daemon_waits_for_room_on_its_own_node(play):
    daemons = manifest("DaemonSet", annotations={sim_keys.SUBMIT_AT: "5"}, template=template())
    played = play([A, B], [daemons], table(("full", 0, 100, 4)))
    assert played.runs[1:] == [("x-b", "b", 5, None), ("x-a", "a", 100, None)]


@pytest.mark.parametrize(
    ("spec", "spans", "status"),
    [
        ({}, [(0, 10)], "Complete"),
        ({"completions": 3}, [(0, 10), (10, 20), (20, 30)], "Complete"),
        ({"completions": 3, "parallelism": 2}, [(0, 10), (0, 10), (10, 20)], "Complete"),
        ({"completions": 1, "parallelism": 2}, [(0, 10)], "Complete"),
        ({"parallelism": 2}, [(0, 10), (0, 10)], "Complete"),
        ({"completions": 0}, [], "Complete"),
        ({"suspend": True}, [], "Suspended"),
        ({"completions": 3, "activeDeadlineSeconds": 15}, [(0, 10), (10, 15)], "DeadlineExceeded"),
        ({"activeDeadlineSeconds": 10}, [(0, 10)], "Complete"),
    ],
)
def test_jobs(play, spec, spans, status):
    played = play([A], [manifest("Job", template=template(10), **spec)])
    assert (played.spans, played.controller("Job")["status"]) == (spans, status)


def on_disruption(action):
    return {
        "podFailurePolicy": {"rules": [{"action": action, "onPodConditions": [{"type": "DisruptionTarget"}]}]}
    }


@pytest.mark.parametrize(
    ("spec", "starts", "status"),
    [
        ({}, [0, 15, 40], "Complete"),
        ({"backoffLimit": 1}, [0, 15], "BackoffLimitExceeded"),
        ({"backoffLimit": 0}, [0], "BackoffLimitExceeded"),
        ({"backoffLimit": 0, **on_disruption("Ignore")}, [0, 15, 40], "Complete"),
        (on_disruption("FailJob"), [0], "PodFailurePolicy"),
    ],
)
def test_a_job_backs_off_after_each_lost_pod(play, spec, starts, status):
    cluster = [A, B, node_manifest("c"), events((5, "fail", "a"), (20, "remove", "b"))]
    played = play(cluster, [manifest("Job", template=template(100), **spec)])
    assert ([start for start, _ in played.spans], played.controller("Job")["status"]) == (starts, status)


def test_an_indexed_job_runs_a_lost_index_again(play):
    job = manifest("Job", template=template(100), completions=3, parallelism=2, completionMode="Indexed")
    assert names(play([A, B, events((5, "fail", "b"))], [job])) == ["x-0", "x-1", "x-1", "x-2"]


def test_a_job_with_a_group_starts_as_a_gang(play):
    member = template(10, cpu=2, labels={keys.POD_GROUP: "team"}, annotations={keys.MIN_MEMBER: "2"})
    job = manifest(
        "Job", annotations={sim_keys.SUBMIT_AT: "1"}, template=member, completions=2, parallelism=2
    )
    assert play([A], [job], table(("other", 0, 50, 2))).spans == [(0, 50), (50, 60), (50, 60)]


def limit_range(kind="Container", **limits):
    return manifest("LimitRange", limits=[{"type": kind, **limits}])


@pytest.mark.parametrize(
    ("limits", "resources", "millicores"),
    [
        ({"defaultRequest": {"cpu": "200m"}, "default": {"cpu": 1}}, {}, 200),
        ({"default": {"cpu": 1}}, {}, 1000),
        ({"max": {"cpu": 2}}, {}, 2000),
        ({"min": {"cpu": "50m"}}, None, 50),
        ({"defaultRequest": {"cpu": "200m"}}, {"limits": {"cpu": "700m"}}, 700),
        ({"defaultRequest": {"cpu": "200m"}}, {"requests": {"cpu": "300m"}}, 300),
    ],
)
def test_limit_range_defaults(play, limits, resources, millicores):
    spec = {"containers": [{"name": "main", "resources": resources}]}
    workload = [manifest("Job", template=template(1, **spec)), timed_pod("plain", 1, **spec)]
    played = play(
        [A, limit_range(**limits)], [*workload, timed_pod("elsewhere", 1, namespace="other", cpu=None)]
    )
    assert [pod.requests.get("cpu") for pod in played.pods] == [millicores, millicores, None]


@pytest.mark.parametrize(
    ("limits", "reason"),
    [
        (limit_range(min={"cpu": 2}), "minimum cpu for each Container is 2"),
        (limit_range(default={"cpu": "500m"}), "request is above its limit"),
        (limit_range("Pod", max={"memory": "2Gi"}), "maximum memory for each Pod is 2Gi"),
        (limit_range(default={"cpu": 3}, maxLimitRequestRatio={"cpu": 2}), "at most 2 times"),
    ],
)
def test_limit_range_refusals(play, limits, reason):
    played = play([A, limits], [manifest("Deployment", template=template())])
    assert played.runs == []
    assert reason in played.notes


@pytest.mark.parametrize(
    ("workload", "message"),
    [
        ([manifest("Job")], "Job x: spec: .*'template' is missing"),
        ([manifest("Deployment", replica=2, template=template())], "did you mean 'replicas'"),
        ([manifest("Deployment", replicas=-1, template=template())], "spec: replicas"),
        ([manifest("Deployment", template=template(0))], "can't run for 0s"),
        ([manifest("Deployment", template=template(cpu="lots"))], "spec.template: .*requests.cpu"),
        (
            [manifest("Deployment", template=template(), selector={"matchLabels": {"app": "y"}})],
            "doesn't match",
        ),
        ([manifest("Job", template=template(priorityClassName="gold"))], "no PriorityClass 'gold'"),
        (
            [manifest("Job", template=template(), parallelism=2, completionMode="Indexed")],
            "needs 'completions'",
        ),
        ([manifest("Job", template=template())] * 2, "duplicate Job default/x"),
        ([manifest("Job", "", template=template())], "metadata.name is missing"),
        ([limit_range(max={"cpu": "lots"})], r"spec.limits\[0\]: cpu"),
    ],
)
def test_bad_manifests(play, workload, message):
    with pytest.raises(InputError, match=f"workload-0.*{message}"):
        play([A], workload)
