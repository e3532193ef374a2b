import asyncio

from tests.builders import pod_manifest
from tests.loops import on_loop
from wattif_kube import Client, Watch, watch


@on_loop
async def test_a_list_of_large_pods_is_read_in_small_pages_and_lets_other_tasks_run(rig, monkeypatch):
    monkeypatch.setattr(watch, "MAX_PAGE_BYTES", 300_000)
    monkeypatch.setattr(watch, "TURN_SECONDS", 0)
    rig.create_all(
        pod_manifest(f"p{i:02}", annotations={"a": "x" * 100_000 * (i % 3 == 0)}) for i in range(30)
    )
    order, sizes = [], []

    def on_event(event):
        order.append(event.name)
        asyncio.get_running_loop().call_soon(order.append, "another task")

    async with Client(rig.kubeconfig) as client:
        request = client.request

        async def measured(*arguments, **options):
            sizes.append(len(body := await request(*arguments, **options)))
            return body

        client.request = measured
        await Watch(client, "Pod", on_event).relist()
    rig.clear("Pod")
    assert order == [name for i in range(30) for name in (f"p{i:02}", "another task")]
    assert max(sizes) <= 300_000
