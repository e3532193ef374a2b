"""Small builders, so that a test case reads as data."""

from wattif.api import keys
from wattif.api.resources import GPU
from wattif.api.types.kinds import parse_node, parse_pod


def node_manifest(name, cpu="4", memory="16Gi", gpu=0, pods=110, labels=None, annotations=None, **spec):
    """Other keywords, such as `taints`, go into the Node's spec."""
    room = {"cpu": str(cpu), "memory": str(memory), "pods": str(pods)} | ({GPU: str(gpu)} if gpu else {})
    metadata = {
        "name": name,
        "labels": {keys.HOSTNAME: name} | (labels or {}),
        "annotations": annotations or {},
    }
    status = {"allocatable": room, "capacity": dict(room)}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec, "status": status}


def pod_manifest(
    name, cpu="1", memory="1Gi", gpu=0, labels=None, annotations=None, namespace="default", **spec
):
    """None leaves a request out. Other keywords, such as `nodeName`, go into the Pod's spec."""
    cards = {GPU: str(gpu)} if gpu else {}
    requests = {key: str(value) for key, value in {"cpu": cpu, "memory": memory}.items() if value is not None}
    container = {
        "name": "main",
        "image": "pause",
        "resources": {"requests": requests | cards, "limits": cards},
    }
    metadata = {
        "name": name,
        "namespace": namespace,
        "labels": labels or {},
        "annotations": annotations or {},
    }
    spec = {"schedulerName": keys.SCHEDULER_NAME, "containers": [container]} | spec
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def node(name, *args, **kwargs):
    return parse_node(node_manifest(name, *args, **kwargs))


def pod(name, *args, **kwargs):
    return parse_pod(pod_manifest(name, *args, **kwargs))
