import asyncio
from functools import partial

from tests.loops import on_loop
from wattif_operator.lanes import SPARE_SLOTS
from wattif_operator.work_queue import WorkQueue


class Writes:
    """Each write waits until `finish` is set."""

    def __init__(self, tasks, slots):
        self.queue, self.begun, self.finish = WorkQueue(tasks, slots, lambda: True), [], asyncio.Event()

    async def submit(self, lane, *keys):
        for key in keys:
            self.queue.submit(key, partial(self._write, key), lane=lane)
        for _ in range(5):
            await asyncio.sleep(0)

    async def _write(self, key):
        self.begun.append(key)
        await self.finish.wait()


@on_loop
async def test_a_write_starts_while_another_lane_fills_every_slot():
    async with asyncio.TaskGroup() as tasks:
        writes = Writes(tasks, 4)
        await writes.submit("backlog", *(f"b{i}" for i in range(5000)))
        await writes.submit("other", "small")
        await writes.submit("admitted", "b4999")
        begun = list(writes.begun)
        writes.finish.set()
    assert begun == ["b0", "b1", "b2", "b3", "small", "b4999"]
    assert len(writes.begun) == 5001


@on_loop
async def test_lanes_take_turns_and_spare_slots_are_few():
    async with asyncio.TaskGroup() as tasks:
        writes = Writes(tasks, 2)
        for lane in "abcdefgh":
            await writes.submit(lane, *(f"{lane}{i}" for i in range(50)))
        at_once = len(writes.begun)
        writes.finish.set()
    assert at_once == 2 + SPARE_SLOTS
    assert {key[0] for key in writes.begun[:16]} == set("abcdefgh")
