"""Event loops on threads of their own, so that long work on one never holds up the others.

A probe that is answered on another thread says nothing of the loop that does the work. So that loop has a
`Heartbeat`, which the probe reads.
"""

import asyncio
import concurrent.futures
import gc
import sys
import threading
import time
from collections.abc import Callable, Coroutine
from typing import Any, Self, TypeVar

import uvloop

T = TypeVar("T")

STUCK_SECONDS = 60.0
"""A loop that has not come round for this long is taken to be stuck for good."""
RELAY_SECONDS = 1.0
_BEAT_SECONDS = 1.0
_JOIN_SECONDS = 3.0
_SWITCH_SECONDS = 0.0005
_YOUNG_OBJECTS = 50_000


def share_the_interpreter() -> None:
    """Shortens the two pauses that a busy thread imposes on the others. Call it once, at start-up.

    A thread gives up the GIL at each system call, and by default waits 5 ms to get it back from a busy one.
    And a full garbage collection stops every thread while it visits all objects, most of them from imports.
    By default, the short-lived objects of a report on a long backlog would set one off every time.
    """
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS)


class Heartbeat:
    """Lets other threads see whether one event loop is turning."""

    def __init__(self, name: str, loop: asyncio.AbstractEventLoop) -> None:
        self._name = name
        self._loop = loop
        self._beat_at = time.monotonic()
        loop.call_soon_threadsafe(self._beat)

    def _beat(self) -> None:
        self._beat_at = time.monotonic()
        self._loop.call_later(_BEAT_SECONDS, self._beat)

    def why_stuck(self) -> str:
        """An empty string while all is well."""
        seconds = time.monotonic() - self._beat_at
        return f"{self._name} has been stuck for {seconds:.0f} s" if seconds > STUCK_SECONDS else ""

    def relayed(self, read: Callable[[], T], last: T) -> Callable[[], T]:
        """`read`, for a worker thread to call. It runs on the loop, or if that is busy, `last` answers."""

        async def on_loop() -> None:
            nonlocal last
            last = read()

        def relay() -> T:
            answered = asyncio.run_coroutine_threadsafe(on_loop(), self._loop)
            try:
                answered.result(RELAY_SECONDS)
            except TimeoutError:
                answered.cancel()
            return last

        return relay


class LoopThread:
    """Use it as `async with LoopThread(name) as thread`, and then `await thread.run(work)`."""

    def __init__(self, name: str) -> None:
        self._loop = uvloop.new_event_loop()
        self._stop = asyncio.Event()
        self._thread = threading.Thread(target=self._turn, name=name, daemon=True)
        self.heartbeat = Heartbeat(name, self._loop)

    async def __aenter__(self) -> Self:
        self._thread.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._stop.set)
        await asyncio.to_thread(self._thread.join, _JOIN_SECONDS)

    def _turn(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._stop.wait())

    async def run(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Awaits `work()` on the thread. Cancelling this cancels the work, and waits until it has ended."""
        ended: concurrent.futures.Future[None] = concurrent.futures.Future()
        task: asyncio.Task[T]

        def start() -> None:
            nonlocal task
            task = self._loop.create_task(work())
            task.add_done_callback(lambda _: ended.set_result(None))

        self._loop.call_soon_threadsafe(start)
        waiting = asyncio.wrap_future(ended)
        try:
            await asyncio.shield(waiting)
        except asyncio.CancelledError:
            self._loop.call_soon_threadsafe(lambda: task.cancel())
            await asyncio.shield(waiting)
            raise
        return task.result()
