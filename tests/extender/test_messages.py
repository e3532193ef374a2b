from tests.builders import node, pod
from wattif_extender.messages import node_message, pod_message, read_node, read_pod


def test_a_node_survives_its_message():
    taints = [{"key": "k", "value": "v", "effect": "NoExecute"}]
    sent = node("n", gpu=2, labels={"a": "b"}, annotations={"c": "d"}, taints=taints, unschedulable=True)
    assert read_node(node_message(sent)) == sent


def test_a_pod_keeps_what_the_message_holds():
    tolerations = [{"key": "k", "value": "v", "effect": "NoSchedule"}]
    sent = pod(
        "p", labels={"a": "b"}, annotations={"c": "d"}, namespace="x", priority=-3, tolerations=tolerations
    )
    got = read_pod(pod_message(sent))
    assert (got.name, got.uid, got.shape.tolerations[0]) == ("p", "x/p", sent.shape.tolerations[0])
    fields = ["requests", "namespace", "labels", "annotations", "scheduler_name", "priority", "images"]
    assert [getattr(got.shape, name) for name in fields] == [getattr(sent.shape, name) for name in fields]
