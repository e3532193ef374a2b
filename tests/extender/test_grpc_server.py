import asyncio
import json
import threading
from pathlib import Path

import grpc
import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from tests.builders import node, node_manifest, pod, pod_manifest
from tests.configs import config_document, profile
from tests.extender.cache import informer_of, queued_pod, scored_node
from tests.rig import claim_port
from wattif import WattifError
from wattif.api import keys
from wattif.cache.cluster import Cluster
from wattif.config import parse_config
from wattif.framework.decision import decide
from wattif_extender.grpc_server import serve_grpc
from wattif_extender.messages import MAX_MESSAGE_BYTES
from wattif_extender.proto import extender_pb2 as pb
from wattif_extender.proto.extender_pb2_grpc import ExtenderStub
from wattif_extender.service import ExtenderService
from wattif_kube import Watch

CONFIG = config_document(profile(multiPoint="NotReserved Faulty EnergyScore=2"))
NAMES = ["a", "b", "reserved"]
POD = pb.Pod(name="p", requests={"cpu": 1000})
Code = grpc.StatusCode


@pytest.fixture(scope="module")
def service():
    nodes = scored_node("a", 40), scored_node("b", 90), node_manifest("reserved", labels={"reserved": "yes"})
    informer = informer_of(*nodes, pod_manifest("low", 3, nodeName="b"), pod_manifest("high", 2, priority=5))
    return ExtenderService(parse_config(CONFIG, [Path(__file__).with_name("plugins.py")]), informer)


@pytest.fixture(scope="module")
def port(service):
    loop, number = asyncio.new_event_loop(), claim_port()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    serving = serve_grpc(service, "127.0.0.1", number)
    try:
        asyncio.run_coroutine_threadsafe(serving.__aenter__(), loop).result()
        yield number
        asyncio.run_coroutine_threadsafe(serving.__aexit__(None, None, None), loop).result()
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@pytest.fixture(scope="module")
def channel(port):
    with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as opened:
        yield opened


@pytest.fixture
def stub(channel):
    return ExtenderStub(channel)


def test_filter_and_score(stub):
    request = pb.Request(pod=POD, node_names=NAMES)
    filtered = stub.Filter(request)
    assert list(filtered.node_names) == ["a", "b"]
    assert list(filtered.refusals["reserved"].reasons) == ["node(s) didn't satisfy plugin(s) [NotReserved]"]
    assert [(s.name, s.score) for s in stub.Score(request).scores] == [
        ("a", 809_999),
        ("b", 1_809_998),
        ("reserved", 9997),
    ]


def test_a_queued_pod_waits_for_admission(stub):
    request = pb.Request(node_names=NAMES, pod_json=json.dumps(queued_pod("q", admitted=False)))
    assert not stub.Filter(request).node_names
    explained = stub.Explain(request)
    assert (explained.HasField("selected"), explained.once_released.selected) == (False, "b")


def test_explain_runs_the_stock_plugins_too_and_changes_nothing(stub, service):
    explained = stub.Explain(pb.Request(pod_name="default/high"))
    assert (explained.selected, explained.nodes[0].scores["EnergyScore"]) == ("a", 80)
    assert list(explained.nodes[1].reasons) == ["Insufficient cpu"]
    large = pod_manifest("large", 4, priority=5, nodeSelector={keys.HOSTNAME: "b"})
    assert stub.Explain(pb.Request(pod_json=json.dumps(large))).preemption == pb.Eviction(
        node="b", victims=["default/low"]
    )
    given = stub.Explain(pb.Request(pod_name="low", nodes=[pb.Node(name="new", allocatable={"pods": 1})]))
    assert [verdict.name for verdict in given.nodes] == ["new"]
    assert (service.cluster.names, service.cluster.node_of("default/low")) == (NAMES, "b")


def test_an_extender_can_be_another_profiles_remote(port):
    written = profile(args={"Remote": {"address": f"127.0.0.1:{port}", "timeout": 10}}, multiPoint="Remote")
    labels = {"x": {"reserved": "yes"}, "y": {keys.ENERGY_SCORE: "1"}, "z": {keys.ENERGY_SCORE: "2"}}
    cluster = Cluster(node(name, labels=each) for name, each in labels.items())
    decision = decide(cluster, parse_config(config_document(written)).profile_for(""), pod("p"))
    assert (decision.selected, list(decision.refusals)) == ("z", ["x"])


def wire(**fields):
    return pb.Request(node_names=NAMES, **fields).SerializeToString()


BAD_MESSAGES = {
    "garbage": (lambda: b"\xff\xff\xff", Code.INVALID_ARGUMENT, "not a wattif.v1.Request"),
    "truncated": (lambda: wire(pod=POD)[:-3], Code.INVALID_ARGUMENT, "not a wattif.v1.Request"),
    "nested groups": (lambda: b"\x7b" * 100_000 + b"\x7c" * 100_000, Code.INVALID_ARGUMENT, "not a"),
    "no pod": (wire, Code.INVALID_ARGUMENT, "none of pod"),
    "broken JSON": (lambda: wire(pod_json="{"), Code.INVALID_ARGUMENT, "truncated"),
    "wrong type": (lambda: wire(pod_json='{"spec": 1}'), Code.INVALID_ARGUMENT, "spec"),
    "nested JSON": (lambda: wire(pod_json='{"x":' + "[" * 100_000), Code.INVALID_ARGUMENT, "too deeply"),
    "negative": (lambda: wire(pod=pb.Pod(requests={"cpu": -1})), Code.INVALID_ARGUMENT, "cpu is -1"),
    "nameless node": (lambda: wire(pod=POD, nodes=[pb.Node()]), Code.INVALID_ARGUMENT, "no name"),
    "unknown pod": (lambda: wire(pod_name="é" * 100_000), Code.INVALID_ARGUMENT, "there is no pod"),
    "too many nodes": (lambda: wire(pod=POD) + b"\x2a\x00" * 20_000, Code.INVALID_ARGUMENT, "20,000 nodes"),
    "oversized": (lambda: bytes(MAX_MESSAGE_BYTES + 1), Code.RESOURCE_EXHAUSTED, "larger than max"),
    "plugin raises": (lambda: wire(pod=pb.Pod(labels={"fault": "raise"})), Code.INTERNAL, "plugin Faulty"),
}


@pytest.mark.parametrize("case", BAD_MESSAGES)
def test_a_bad_message_gets_a_status_and_the_next_is_served(channel, stub, case):
    body, code, words = BAD_MESSAGES[case]
    for method in ("Filter", "Score", "Explain"):
        with pytest.raises(grpc.RpcError) as raised:
            channel.unary_unary(f"/wattif.v1.Extender/{method}")(body(), timeout=60)
        assert (raised.value.code(), words in raised.value.details()) == (code, True), raised.value.details()
    assert list(stub.Filter(pb.Request(pod=POD, node_names=["a"])).node_names) == ["a"]


def test_health_follows_the_cache(channel, stub, service, monkeypatch):
    def status():
        request = health_pb2.HealthCheckRequest(service="wattif.v1.Extender")
        return health_pb2_grpc.HealthStub(channel).Check(request).status

    assert status() == health_pb2.HealthCheckResponse.SERVING
    monkeypatch.setattr(service.informer, "watches", {"Node": Watch(None, "Node", print)})
    assert status() == health_pb2.HealthCheckResponse.NOT_SERVING
    with pytest.raises(grpc.RpcError) as raised:
        stub.Score(pb.Request(pod=POD, node_names=NAMES))
    assert raised.value.code() == Code.UNAVAILABLE


def test_reflection_describes_the_service(channel):
    ask = reflection_pb2.ServerReflectionRequest
    requests = [ask(list_services=""), ask(file_containing_symbol="wattif.v1.Extender")]
    listed, described = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo(iter(requests))
    assert {"wattif.v1.Extender", "grpc.health.v1.Health"} <= {
        s.name for s in listed.list_services_response.service
    }
    file = FileDescriptorProto.FromString(described.file_descriptor_response.file_descriptor_proto[0])
    assert [method.name for method in file.service[0].method] == ["Filter", "Score", "Explain"]


def test_a_port_in_use_is_an_error(service, port):
    async def serve_again():
        async with serve_grpc(service, "127.0.0.1", port):
            pass

    with pytest.raises(WattifError, match="can't listen"):
        asyncio.run(serve_again())
