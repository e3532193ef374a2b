"""The stand-in for kubelets, under the real scheduler and controllers."""

import pytest

from tests.builders import node_manifest, pod_manifest
from tests.rig import wait_for
from wattif.api import keys


@pytest.fixture(scope="module", autouse=True)
def working_nodes(rig):
    rig.start_kubelet()
    rig.start_scheduler()
    rig.start_controller_manager()
    rig.api.create(node_manifest("a", cpu="64"))


def submit(rig, name, run_for=None, **spec):
    annotations = {keys.RUN_FOR: run_for} if run_for else {}
    rig.api.create(pod_manifest(name, annotations=annotations, schedulerName="default-scheduler", **spec))


def test_a_bare_node_becomes_ready_with_room_for_pods(rig):
    bare = {
        "metadata": {"name": "bare"},
        "spec": {"unschedulable": True},
        "status": {"capacity": {"cpu": "2"}},
    }
    rig.api.create({"apiVersion": "v1", "kind": "Node"} | bare)
    rig.kubectl("wait", "--for=condition=Ready", "node/bare", "--timeout=120s")
    assert rig.api.get("Node", "bare")["status"]["allocatable"] == {"cpu": "2", "pods": "110"}


def test_a_pod_succeeds_after_its_run_and_one_without_runs_until_deleted(rig):
    submit(rig, "endless")
    submit(rig, "brief", "1100ms")
    ended = rig.wait_phase("brief", "Succeeded")
    times = {each["type"]: each["lastTransitionTime"] for each in ended["status"]["conditions"]}
    assert times["PodScheduled"] <= ended["status"]["startTime"] <= times["Ready"] != times["PodScheduled"]
    assert ended["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 0
    conditions = rig.wait_phase("endless", "Running")["status"]["conditions"]
    assert {"PodScheduled", "Ready"} <= {each["type"] for each in conditions if each["status"] == "True"}
    rig.api.delete("Pod", "endless")
    wait_for(lambda: rig.api.get("Pod", "endless") is None)


def test_a_bad_duration_fails_the_pod_and_says_why(rig):
    submit(rig, "vague", "a while")
    assert "'a while' is not a duration" in rig.wait_phase("vague", "Failed")["status"]["message"]


def test_pods_go_with_their_node(rig):
    rig.api.create(node_manifest("doomed", unschedulable=True))
    submit(rig, "tenant", nodeName="doomed")
    rig.wait_phase("tenant", "Running")
    rig.api.delete("Node", "doomed")
    wait_for(lambda: rig.api.get("Pod", "tenant") is None)


def test_a_real_job_completes(rig):
    pod = pod_manifest("", schedulerName="default-scheduler", restartPolicy="Never")
    template = {"metadata": {"annotations": {keys.RUN_FOR: "0s"}}, "spec": pod["spec"]}
    spec = {"completions": 3, "parallelism": 3, "completionMode": "Indexed", "template": template}
    rig.api.create({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "three"}, "spec": spec})
    wait_for(lambda: rig.api.get("Job", "three")["status"].get("succeeded") == 3)


def test_it_carries_on_after_the_api_server_is_killed(rig):
    rig.restart_api_server()
    submit(rig, "later", "0s", nodeName="a")
    rig.wait_phase("later", "Succeeded")
