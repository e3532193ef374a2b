"""The controllers when kopf and admission hear of an object in either order."""

import asyncio
from contextlib import asynccontextmanager

import msgspec
import pytest

from tests.loops import on_loop
from tests.runtime.admission.world import World, queue
from wattif.admission.actions import ClassChange
from wattif.api.objects import PriorityClass
from wattif.api.queue import Queue
from wattif.errors import WattifError
from wattif_operator.controllers import missed_deletions, watchdog
from wattif_operator.controllers.priority_classes import PriorityClassController
from wattif_operator.controllers.queues import QueueController
from wattif_operator.work_queue import WorkQueue


def event(kind, name, uid="", version=1, **fields):
    metadata = {"name": name, "uid": uid or f"uid-{name}", "resourceVersion": str(version)}
    return {"object": {"kind": kind, "metadata": metadata, **fields}}


class StatusServer:
    """Stores each status that it is sent, under the versions 11, 12 and so on."""

    def __init__(self):
        self.statuses = []

    async def request(self, method, path, patch, *_):
        self.statuses.append(patch[1]["value"])
        stored = event("Queue", "q", version=10 + len(self.statuses), status=self.statuses[-1])
        return msgspec.json.encode(stored["object"])


class Recreations:
    def __init__(self):
        self.unfinished, self.values = set(), []

    async def set_value(self, name, value, original):
        self.values.append(value)


@asynccontextmanager
async def working():
    async with asyncio.timeout(60), asyncio.TaskGroup() as tasks:
        yield WorkQueue(tasks, 4, lambda: True)


def want(controller, world, later_seconds=0, save=()):
    now = world.now + later_seconds
    return controller.want(
        world.admission.queue_reports(now), world.admission.cluster.objects(Queue), now, save
    )


@on_loop
async def test_a_ledger_is_saved_once_kopf_reports_its_queue_and_not_on_a_namesake():
    world, server = World(queue("q")), StatusServer()
    async with working() as work_queue:
        controller = QueueController(server, work_queue, lambda _: "")
        saved = want(controller, world, save=["q"])["q"]
        await controller.on_changed(event("Queue", "q", uid="another"))
        await work_queue.idle()
        assert (server.statuses, saved.is_set()) == ([], False)
        await controller.on_changed(event("Queue", "q"))
        await saved.wait()
    assert ["ledger" in status for status in server.statuses] == [True]


@on_loop
async def test_nothing_waits_for_the_ledger_of_a_queue_that_goes_before_kopf_reports_it():
    world = World(queue("q"))
    async with working() as work_queue:
        controller = QueueController(StatusServer(), work_queue, lambda _: "")
        saved = want(controller, world, save=["q"])["q"]
        world.remove(Queue, "q")
        want(controller, world)
    assert saved.is_set()


@on_loop
async def test_a_new_leader_keeps_the_warning_about_a_managed_class_until_kopf_reports_the_class():
    spec = {"priorityClassName": "batch", "penalty": {"perRun": 1, "recreate": True}}
    world, server, managers = World(PriorityClass("batch", 10), queue("q", **spec)), StatusServer(), {}
    warned = {
        "type": "Ready",
        "status": "True",
        "reason": "ClassManagedElsewhere",
        "message": "Helm manages it",
    }
    async with working() as work_queue:
        controller = QueueController(server, work_queue, managers.get)
        await controller.on_changed(event("Queue", "q", status={"conditions": [warned]}))
        await want(controller, world, save=["q"])["q"].wait()
        managers["batch"] = ""
        await want(controller, world, save=["q"])["q"].wait()
    reasons = [status["conditions"][0]["reason"] for status in server.statuses]
    assert reasons == ["ClassManagedElsewhere", "Ready"]


@on_loop
async def test_only_a_newer_and_different_status_is_written_over():
    world, server = World(queue("q")), StatusServer()
    async with working() as work_queue:
        controller = QueueController(server, work_queue, lambda _: "")
        await controller.on_changed(event("Queue", "q"))
        await want(controller, world, save=["q"])["q"].wait()
        ours, counts = server.statuses[0], []
        for version, status in ((10, {"pending": 7}), (11, ours), (12, ours), (13, {"pending": 7})):
            await controller.on_changed(event("Queue", "q", version=version, status=status))
            await work_queue.idle()
            counts.append(len(server.statuses))
    assert counts == [1, 1, 1, 2]


@on_loop
async def test_a_class_gets_its_latest_value_once_kopf_reports_it_and_its_ledger_is_saved():
    recreations, saved = Recreations(), asyncio.Event()
    async with working() as work_queue:
        controller = PriorityClassController(recreations, work_queue, print)
        for value in (900, 800):
            controller.want([ClassChange("batch", value, 1000, "q")], {"q": saved})
            await work_queue.idle()
        await controller.on_changed(event("PriorityClass", "batch"))
        await asyncio.sleep(0)
        assert recreations.values == []
        saved.set()
        await work_queue.idle()
        await controller.on_changed(event("PriorityClass", "batch", uid="new"))
    assert recreations.values == [800]


@on_loop
async def test_an_object_that_only_the_informer_lacks_is_kept(monkeypatch):
    monkeypatch.setattr(missed_deletions, "SWEEP_SECONDS", 0)
    stored = {"early": event("PriorityClass", "early"), "reused": event("PriorityClass", "reused", uid="new")}

    class Server:
        async def find(self, path):
            return stored.get(path.rpartition("/")[2], {}).get("object")

    async with working() as work_queue:
        controller = PriorityClassController(Recreations(), work_queue, print)
        for name in ("early", "reused", "gone"):
            await controller.on_changed(event("PriorityClass", name))
        sweeping = asyncio.create_task(
            missed_deletions.find_missed_deletions(Server(), [controller], lambda _: False)
        )
        for _ in range(10):
            await asyncio.sleep(0)
        sweeping.cancel()
    assert [ref.name for ref in controller.known_objects()] == ["early"]


@on_loop
async def test_the_watchdog_fails_only_for_an_object_that_stays_unreported(monkeypatch):
    monkeypatch.setattr(watchdog, "PATIENCE_SECONDS", 0)
    answers = [{"a"}, {"b"}, {"b"}, {"b", "c"}]
    with pytest.raises(WattifError, match="1 objects"):
        await watchdog.fail_when_stalled(lambda: answers.pop(0))
    assert answers == []
