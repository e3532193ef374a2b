"""The example plugins, gRPC and `explain`, beside the real kube-scheduler and a running extender."""

import json
from types import SimpleNamespace

import grpc
import pytest
import urllib3
import yaml

from tests.builders import pod_manifest
from tests.cli.run import wattif
from tests.configs import config_document
from tests.examples.plugins import FOLDER, JOBS, POWER_CAP_PLACES, SPOT_NODES_PLACES, power_cap
from tests.rig import claim_port, wait_for
from wattif_extender.proto import extender_pb2 as pb
from wattif_extender.proto.extender_pb2_grpc import ExtenderStub

NODES = ["dear", "modest", "spot"]


@pytest.fixture(scope="module")
def running(rig):
    """One scheduler, with a profile for each example."""
    rig.create_all(yaml.safe_load_all((FOLDER / "cluster.yaml").read_text()))
    address = f"127.0.0.1:{claim_port()}"
    with power_cap() as remote, grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        local = yaml.safe_load((FOLDER / "spot-nodes.yaml").read_text())
        profiles = [
            each["profiles"][0] | {"schedulerName": name} for name, each in (("spot", local), ("cap", remote))
        ]
        flags = [
            "--config",
            rig.write("config.json", config_document(*profiles)),
            "--plugin",
            FOLDER / "spot_nodes.py",
        ]
        extender = rig.start_extender(*flags, "--grpc-listen", address)
        rig.start_scheduler(wattif("render", *flags, "--extender-url", extender.url, "-o", "json").json())
        version = rig.api.request("GET", "/version")["gitVersion"]
        flags += ["--kubeconfig", rig.kubeconfig, "--kube-version", version]
        yield SimpleNamespace(url=extender.url, stub=ExtenderStub(channel), flags=flags)


@pytest.fixture(autouse=True)
def no_pods(rig, running):
    rig.clear("Pod")
    whole = pb.Request(pod=pb.Pod(requests={"cpu": 8000}))
    wait_for(
        lambda: "Insufficient" not in str(running.stub.Explain(whole)), "the extender to see the pods go"
    )


def explain(running, *arguments):
    return wattif("explain", *arguments, *running.flags, "-o", "json").json()


def place(rig, running, manifest):
    """Returns once the extender has seen the pod bound, as a plugin that reads usage needs."""
    name = rig.api.create(manifest)["metadata"]["name"]
    node = rig.wait_bound(name)

    def seen():
        try:
            return "already on" in str(running.stub.Explain(pb.Request(pod_name=name)).notes)
        except grpc.RpcError:
            return False

    wait_for(seen, f"the extender to see {name} bound")
    return node


def scheduler_message(rig, name):
    conditions = wait_for(lambda: rig.api.get("Pod", name)["status"].get("conditions"), f"{name} to be tried")
    return conditions[0]["message"]


@pytest.mark.parametrize(("scheduler", "places"), [("spot", SPOT_NODES_PLACES), ("cap", POWER_CAP_PLACES)])
def test_the_example_plugins_place_pods_as_in_replay(rig, running, scheduler, places):
    pods = [pod_manifest(name, 2, "4Gi", schedulerName=scheduler) for name in JOBS]
    assert [place(rig, running, pod) for pod in pods] == places


@pytest.mark.parametrize("scheduler", ["spot", "cap", "someone-else"])
def test_grpc_answers_as_http_does(running, scheduler):
    pod = pod_manifest("p", 3, schedulerName=scheduler)
    filtered, scored = (
        urllib3.request(
            "POST", f"{running.url}/{verb}", json={"Pod": pod, "NodeNames": NODES}, timeout=60
        ).json()
        for verb in ("filter", "prioritize")
    )
    request = pb.Request(pod_json=json.dumps(pod), node_names=NODES)
    answer = running.stub.Filter(request)
    assert (
        list(answer.node_names)
        == filtered["NodeNames"]
        == (NODES if scheduler == "someone-else" else NODES[:2])
    )
    assert {name: each.reasons[0] for name, each in answer.refusals.items()} == filtered[
        "FailedAndUnresolvableNodes"
    ]
    assert [{"Host": each.name, "Score": each.score} for each in running.stub.Score(request).scores] == scored


def test_explain_foretells_the_node_and_grpc_agrees(rig, running):
    place(rig, running, pod_manifest("neighbour", 7, schedulerName="spot"))
    pod = pod_manifest("p", 2, schedulerName="spot")
    foretold = explain(running, "--pod", rig.write("pod.json", pod))
    over_grpc = running.stub.Explain(pb.Request(pod_json=json.dumps(pod)))
    assert list(over_grpc.nodes) == [pb.NodeVerdict(**node) for node in foretold["nodes"]]
    assert place(rig, running, pod) == foretold["selected"] == "dear"
    assert (
        explain(running, "default/p")["nodes"] == explain(running, "--pod", "p")["nodes"] == foretold["nodes"]
    )


@pytest.mark.parametrize(
    "spec",
    [
        {"cpu": 9, "memory": "33Gi"},
        {"cpu": 8},
        {"cpu": 7, "priorityClassName": "high"},
        {"cpu": 7, "priorityClassName": "polite"},
        {"nodeSelector": {"example.com/capacity": "spot"}},
    ],
)
def test_the_summary_is_kube_schedulers_own_message(rig, running, spec):
    rig.apply_class("high", 10)
    rig.apply_class("polite", 10, preemptionPolicy="Never")
    place(rig, running, pod_manifest("low", 1, nodeName="dear"))
    for node in NODES[:2]:
        place(
            rig,
            running,
            pod_manifest(f"on-{node}", 2, nodeName=node, priorityClassName="system-node-critical"),
        )
    place(rig, running, pod_manifest("marker", 0, None, schedulerName="spot"))
    rig.api.create(pod_manifest("p", schedulerName="spot", **spec))
    assert scheduler_message(rig, "p") == explain(running, "p")["summary"]


def test_explain_names_the_pods_that_are_then_evicted(rig, running):
    for name, node, cpu in (
        ("large", "dear", 6),
        ("small", "dear", 1),
        ("left", "modest", 4),
        ("right", "modest", 4),
    ):
        place(rig, running, pod_manifest(name, cpu, nodeName=node))
    place(rig, running, pod_manifest("on-spot", 8, nodeName="spot", priorityClassName="system-node-critical"))
    place(rig, running, pod_manifest("marker", 0, None, schedulerName="spot"))
    pod = pod_manifest("p", 7, schedulerName="spot", priorityClassName="system-cluster-critical")
    foretold = explain(running, "--pod", rig.write("pod.json", pod))["preemption"]
    rig.api.create(pod)

    def leaving():
        return [
            f"default/{p['metadata']['name']}"
            for p in rig.api.list("Pod")
            if "deletionTimestamp" in p["metadata"]
        ]

    assert foretold == {"node": "dear", "victims": wait_for(leaving, "an eviction")}


def test_an_unknown_pod_is_an_error(running):
    result = wattif("explain", "absent", *running.flags)
    assert (result.code, result.err) == (2, "error: there is no pod 'absent'\n")
