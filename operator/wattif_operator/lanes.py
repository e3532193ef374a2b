"""Shares a few slots fairly between lanes of waiting writes.

A free slot goes to the lane that has the fewest, and within a lane to the write that came first. A lane
with none may also take a spare slot, so it need not wait for other lanes' writes, which may be slow.
"""

import asyncio
from collections import Counter, OrderedDict
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager

SPARE_SLOTS = 2


class Lanes:
    def __init__(self, slots: int) -> None:
        self._slots = slots
        self._taken: Counter[Hashable] = Counter()
        self._waiting: dict[Hashable, OrderedDict[str, asyncio.Future[None]]] = {}
        """Lanes in the order of their turns."""
        self._waits_in: dict[str, Hashable] = {}
        self._holds_in: dict[str, Hashable] = {}

    @asynccontextmanager
    async def slot(self, key: str, lane: Hashable) -> AsyncIterator[None]:
        """One key may wait for, or hold, only one slot at a time."""
        turn = asyncio.get_running_loop().create_future()
        self._join(key, lane, turn)
        try:
            await turn
            yield
        finally:
            if key in self._waits_in:
                self._leave(key)
            else:
                self._taken -= Counter([self._holds_in.pop(key)])
                self._hand_out()

    def move(self, key: str, lane: Hashable) -> None:
        """If the key waits in another lane, it goes to the back of this one."""
        if self._waits_in.get(key, lane) != lane:
            self._join(key, lane, self._leave(key))

    def _join(self, key: str, lane: Hashable, turn: "asyncio.Future[None]") -> None:
        self._waiting.setdefault(lane, OrderedDict())[key] = turn
        self._waits_in[key] = lane
        self._hand_out()

    def _leave(self, key: str) -> "asyncio.Future[None]":
        lane = self._waits_in.pop(key)
        turn = self._waiting[lane].pop(key)
        if not self._waiting[lane]:
            del self._waiting[lane]
        return turn

    def _hand_out(self) -> None:
        while self._waiting and len(self._holds_in) < self._slots + SPARE_SLOTS:
            idle = next(([lane] for lane in self._waiting if lane not in self._taken), [])
            if not idle and len(self._holds_in) >= self._slots:
                return
            lane = min(idle or self._waiting, key=self._taken.__getitem__)
            key = next(iter(self._waiting[lane]))
            turn = self._leave(key)
            if lane in self._waiting:
                self._waiting[lane] = self._waiting.pop(lane)
            self._holds_in[key] = lane
            self._taken[lane] += 1
            if not turn.cancelled():  # Otherwise its task is about to give the slot back.
                turn.set_result(None)
