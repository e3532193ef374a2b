from datetime import date, datetime

import msgspec
import pytest

from tests.builders import node_manifest, pod, pod_manifest
from tests.shared import shared
from wattif.api import keys
from wattif.api.constraints import HostPort
from wattif.api.node import Node
from wattif.api.pod import Pod
from wattif.api.types.kinds import KINDS, parse_node, parse_object, parse_pod
from wattif.errors import InputError
from wattif.reading.documents import read_objects


def from_json(manifest):
    kind = KINDS[manifest["kind"]]
    return kind.convert(msgspec.json.decode(msgspec.json.encode(manifest), type=kind.api_type))


def test_real_dumps_read_the_same_from_files_and_from_json():
    values = {}
    for path in shared("data/kubectl-dumps").glob("*/*"):
        for manifest, where in read_objects(path):
            value = parse_object(manifest, where)
            assert msgspec.structs.astuple(value) == msgspec.structs.astuple(from_json(manifest))
            values[value.name] = value
    assert [sum(isinstance(value, kind) for value in values.values()) for kind in (Node, Pod)] == [5, 9]
    assert values["pod-native-sidecar"].requests == {"cpu": 15, "memory": 24 * 2**20}
    assert values["pod-scheduling-gated"].gates
    assert values["hello-1584492660-d2c6p"].finished
    assert values["envoy-b4bxc"].belongs_to_node
    assert values["minikube"].image_bytes


def test_yamls_numbers_nulls_and_dates_are_read_as_meant():
    manifest = pod_manifest(
        7, labels={"n": 90, "on": True, "day": date(2024, 5, 1), "none": None}, affinity=None
    )
    manifest["metadata"] |= {"creationTimestamp": datetime(1970, 1, 2), "annotations": None}
    manifest["spec"]["containers"][0]["resources"] = {"requests": {"cpu": 0.5}, "limits": None}
    found = parse_pod(manifest)
    assert (found.name, found.uid, found.created, found.requests) == ("7", "default/7", 86_400, {"cpu": 500})
    assert found.labels == {"n": "90", "on": "true", "day": "2024-05-01", "none": ""}


def test_pods_written_alike_share_one_shape_wherever_they_run():
    marks = {keys.RUN_FOR: "5s", keys.PLANNED_NODE: "a", keys.ADMITTED: "true"}
    marked = pod("b", cpu="1000m", nodeName="a", annotations=marks, schedulingGates=[{"name": keys.GATE}])
    assert marked.shape is pod("a", cpu=1).shape
    assert (marked.planned_node, marked.admitted, marked.awaits_admission) == ("a", True, True)
    assert pod("c", annotations={"mine": "x"}).annotations == {"mine": "x"}


@pytest.mark.parametrize(
    ("labels", "annotations", "expected"),
    [
        ({keys.QUEUE: "q", keys.POD_GROUP: "g"}, {keys.MIN_MEMBER: "3"}, ("q", "g", 3)),
        ({}, {"scheduling.volcano.sh/queue-name": "q", "scheduling.k8s.io/group-name": "g"}, ("q", "g", 0)),
        ({"scheduling.x-k8s.io/pod-group": "g"}, {}, ("", "g", 0)),
        (
            {"kueue.x-k8s.io/queue-name": "q", "kueue.x-k8s.io/pod-group-name": "g"},
            {"kueue.x-k8s.io/pod-group-total-count": "4"},
            ("q", "g", 4),
        ),
        ({keys.QUEUE: "ours", "kueue.x-k8s.io/queue-name": "theirs"}, {}, ("ours", "", 0)),
    ],
)
def test_queue_and_group_come_from_our_keys_and_other_schedulers(labels, annotations, expected):
    found = pod("p", labels=labels, annotations=annotations)
    assert (found.queue, found.group, found.min_member) == expected


def test_a_bad_annotation_stops_a_file_but_hides_no_pod_from_a_watch():
    manifest = pod_manifest("p", annotations={keys.MAX_DELAY: "soon", keys.EXPECTED_DURATION: "2h"})
    with pytest.raises(InputError, match=keys.MAX_DELAY):
        parse_pod(manifest)
    watched = from_json(manifest)
    assert (watched.max_delay_seconds, watched.expected_seconds) == (None, 7200)


def test_the_host_network_turns_container_ports_into_host_ports():
    containers = [{"name": "c", "ports": [{"containerPort": 53, "protocol": "UDP"}]}]
    assert pod("p", containers=containers).shape.host_ports == ()
    assert pod("p", containers=containers, hostNetwork=True).shape.host_ports == (HostPort(53, "UDP"),)


@pytest.mark.parametrize(
    ("spec", "features"),
    [
        ({"volumes": [{"name": "v", "emptyDir": {}}, {"name": "w", "configMap": {"name": "m"}}]}, ()),
        ({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}]}, ("volumes",)),
        (
            {"resourceClaims": [{"name": "gpu"}], "runtimeClassName": "kata"},
            ("device claims", "runtime class"),
        ),
    ],
)
def test_what_is_not_modelled_is_named(spec, features):
    assert pod("p", **spec).shape.unmodelled == features


def spread(**fields):
    constraint = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
    return {"topologySpreadConstraints": [constraint | fields]}


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"memory": "4GB"}, "spec.containers[0].resources.requests.memory: '4GB' is not a quantity"),
        ({"containers": []}, "spec.containers: a pod needs"),
        ({"priority": "high"}, "spec.priority: expected int"),
        ({"tolerations": [{"operator": "exists"}]}, "spec.tolerations[0].operator: unknown value 'exists'"),
        (spread(maxSkew=0), "spec.topologySpreadConstraints[0].maxSkew"),
        (spread(labelSelector={"app": "web"}), "labelSelector: unknown key 'app'"),
        (spread(labelSelector={"matchExpressions": [{"key": "k", "operator": "In"}]}), "In needs values"),
    ],
)
def test_a_bad_pod_is_refused_with_its_place_and_field(spec, words):
    with pytest.raises(InputError) as raised:
        parse_pod(pod_manifest("web", **spec), "pods.yaml:3")
    assert str(raised.value).startswith("pods.yaml:3: Pod web: ")
    assert words in str(raised.value)


def test_a_node_written_by_hand_gets_the_kubelets_defaults():
    manifest = {"metadata": {"name": "n"}, "status": {"capacity": {"cpu": 4}}}
    assert parse_node(manifest).allocatable == {"cpu": 4000, "pods": 110}
    manifest["metadata"]["uid"] = "stored"
    assert parse_node(manifest).allocatable == {"cpu": 4000}


def test_a_heartbeat_leaves_a_node_equal():
    later = node_manifest("n")
    later["metadata"]["resourceVersion"] = "9"
    later["status"]["conditions"] = [{"type": "Ready", "lastHeartbeatTime": "2024-01-01T00:00:00Z"}]
    assert from_json(later) == parse_node(node_manifest("n"))


def test_a_bad_node_is_refused():
    with pytest.raises(InputError, match=r"Node n: status\.allocatable: cpu: 'many'"):
        parse_node(node_manifest("n", cpu="many"))
    with pytest.raises(InputError, match=r"metadata\.name is missing"):
        parse_node({})


def test_other_kinds_and_other_groups_are_left_alone():
    assert parse_object({"apiVersion": "v1", "kind": "ConfigMap"}) is None
    assert parse_object({"apiVersion": "serving.knative.dev/v1", "kind": "Service"}) is None


def test_a_namespace_has_its_name_as_a_label_and_may_name_a_queue():
    found = parse_object({"kind": "Namespace", "metadata": {"name": "a", "labels": {keys.QUEUE: "q"}}})
    assert (found.labels["kubernetes.io/metadata.name"], found.queue) == ("a", "q")
