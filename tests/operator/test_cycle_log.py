import asyncio

import msgspec
import pytest

from tests.builders import pod
from wattif.admission.actions import Actions, Cause, Eviction, Plan
from wattif.marks.cycles import PAGE, CycleMark, LogPage
from wattif_kube import ApiError
from wattif_operator import cycle_log
from wattif_operator.cycle_log import MAX_QUIET_CYCLES, MAX_UNWRITTEN_CYCLES, CycleLog, new_term
from wattif_operator.work_queue import WorkQueue
from wattif_sim.recordings.cycles import cycles_in
from wattif_sim.recordings.format import Synced

ADMITS = Actions({"uid": Plan(pod("p"), "node", True, True)})


class Server:
    def __init__(self):
        self.texts, self.refusals = [], 0

    async def apply(self, path, lease, _):
        if self.refusals:
            self.refusals -= 1
            raise ApiError(path, 500, "not now")
        self.texts.append(lease["metadata"]["annotations"][PAGE])

    async def request(self, *_, **__):
        await asyncio.Future()  # The watch of the Lease.

    def cycles(self):
        pages = (msgspec.json.decode(text, type=LogPage) for text in self.texts)
        return [cycle for page in pages for cycle in cycles_in(Synced(log=page), 0)]


def run(scenario):
    async def with_log():
        server = Server()
        with pytest.raises(ExceptionGroup) as ended:
            async with asyncio.timeout(60), asyncio.TaskGroup() as tasks:
                log = CycleLog(server, "ns", new_term([], False, False), WorkQueue(tasks, 1, lambda: True))
                log.start(tasks, lambda: None)
                await scenario(log, server)
                raise StopAsyncIteration
        assert ended.group_contains(StopAsyncIteration), ended.value.exceptions

    asyncio.run(with_log())


async def add(log, count, actions=None, read=None):
    for _ in range(count):
        log.add(CycleMark(1.5, read or {"Node": 1, "Pod": 2}), actions or Actions())
    for _ in range(50):  # Enough turns of the loop for a write that is due.
        await asyncio.sleep(0)


def test_cycles_that_decide_nothing_wait_for_the_next_write(monkeypatch):
    monkeypatch.setattr(cycle_log, "PAUSE_SECONDS", 0)

    async def scenario(log, server):
        await add(log, 1)
        await add(log, MAX_QUIET_CYCLES - 2)
        assert (len(server.texts), len(server.cycles())) == (1, 1)
        await add(log, 1, ADMITS, {"Node": 1, "Pod": 7})
        assert (len(server.texts), len(server.cycles())) == (2, MAX_QUIET_CYCLES)
        assert server.cycles()[-1].read == {"Node": 1, "Pod": 7}
        await add(log, MAX_QUIET_CYCLES)
        assert len(server.texts) == 3

    run(scenario)


def test_a_refused_page_is_written_again():
    async def scenario(log, server):
        server.refusals = 2
        await add(log, 3, ADMITS)
        await log.flush().wait()
        assert [cycle.number for cycle in server.cycles()] == [1, 2, 3]

    run(scenario)


def test_pages_and_the_backlog_are_bounded():
    victims = [pod(f"{'victim' * 6}-{number}") for number in range(20_000)]

    async def scenario(log, server):
        for _ in range(MAX_UNWRITTEN_CYCLES):
            log.add(CycleMark(1.5), Actions())
        await add(log, 10, Actions(evictions=[Eviction(victims, Cause.RECLAIMED, "")]))
        await log.flush().wait()
        assert [cycle.number for cycle in server.cycles()] == list(range(11, MAX_UNWRITTEN_CYCLES + 11))
        assert max(map(len, server.texts)) < 256 * 1024 / 2

    run(scenario)
