"""One of kopf's watches fails, here because its CRD is deleted."""

from tests.live.operator.scene import until
from wattif.admission.queues.priority_classes import ORIGINAL_VALUE
from wattif.api.types.custom import API_VERSION


def test_the_other_controllers_work_on_and_the_operator_still_stops_when_told(rig):
    api = rig.api
    operator = rig.start_wattif("operator")
    operator.wait_until(lambda: (api.get("Queue", "default") or {}).get("status"))
    api.delete("CustomResourceDefinition", "podgroups.scheduling.wattif.dev")
    operator.wait_until(lambda: "kopf stopped" in operator.output())

    metadata = {"name": "lowered", "annotations": {ORIGINAL_VALUE: "1000"}}
    api.create(
        {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": metadata, "value": 500}
    )
    until(lambda: (api.get("PriorityClass", "lowered") or {}).get("value") == 1000, "the restored class")

    rig.apply_definitions()
    group = {
        "apiVersion": API_VERSION,
        "kind": "PodGroup",
        "metadata": {"name": "g"},
        "spec": {"minMember": 1},
    }
    api.create(group)
    until(lambda: api.get("PodGroup", "g").get("status"), "the group's status")
    assert operator.stop() == 0
