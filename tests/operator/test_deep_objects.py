"""The API server stores objects that are nested deeper than Python decodes."""

from types import SimpleNamespace

from msgspec import Raw

from tests.builders import pod
from tests.loops import on_loop
from wattif.admission.actions import Plan
from wattif_operator.pods import writes
from wattif_operator.status.conditions import conditions_of

DEEP_POD = (
    b'{"metadata": {"managedFields": [{"fieldsV1": %b{}%b}]}, "spec": {"nodeName": "a"}, '
    b'"status": {"conditions": [{"type": "PodScheduled"}]}}' % (b'{"f:a":' * 9000, b"}" * 9000)
)


def test_a_deep_pods_conditions_are_read():
    assert [each.type for each in conditions_of(Raw(DEEP_POD))] == ["PodScheduled"]


@on_loop
async def test_a_deep_pod_can_be_withdrawn():
    async def request(*_):
        return DEEP_POD

    plan = Plan(pod("p"), node="", admitted=False, ungated=False)
    assert await writes.withdraw(SimpleNamespace(request=request), plan, mark="")
