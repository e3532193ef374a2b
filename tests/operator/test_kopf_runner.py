import asyncio

import kopf
import pytest

from tests.loops import on_loop
from wattif.errors import WattifError
from wattif_kube import Client
from wattif_operator.install.definitions import apply_definitions
from wattif_operator.kopf_runner import KopfRunner


@on_loop
async def test_the_watchdog_restarts_kopf_and_a_handlers_exception_is_logged(rig, caplog):
    registry, listings = kopf.OperatorRegistry(), asyncio.Queue()

    @kopf.on.event("v1", "namespaces", field="metadata.name", value="default", registry=registry)
    async def on_listed(**_):
        listings.put_nowait("default")
        raise KeyError("a bug")

    restarted = asyncio.Event()

    async def watchdog():
        await listings.get()
        if "kopf stopped" not in caplog.text:
            raise WattifError("stalled")
        restarted.set()
        await asyncio.Future()

    async with Client(rig.kubeconfig) as client, asyncio.timeout(60):
        await apply_definitions(client)
        running = asyncio.create_task(KopfRunner(client).run(registry, {"queues"}, watchdog=watchdog))
        await restarted.wait()
        running.cancel()
        await asyncio.wait([running])
    assert "stalled" in caplog.text
    assert "KeyError: 'a bug'" in caplog.text


@pytest.mark.parametrize("turns", range(1, 6))
@on_loop
async def test_kopf_stops_if_it_is_cancelled_while_it_starts(rig, monkeypatch, turns):
    async def served(*_):
        return None

    monkeypatch.setattr("wattif_operator.kopf_runner.wait_served", served)
    async with Client(rig.kubeconfig) as client, asyncio.timeout(60):
        running = asyncio.create_task(KopfRunner(client).run(kopf.OperatorRegistry(), set()))
        for _ in range(turns):
            await asyncio.sleep(0)
        running.cancel()
        await asyncio.wait([running])
        # kopf names its lasting tasks. It leaves unnamed discovery requests to end by themselves.
        assert [task for task in asyncio.all_tasks() if not task.get_name().startswith("Task-")] == []
