"""Carries out admission's charges and changes of class. A class changes only once its ledger is saved."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from functools import partial

from wattif.admission.actions import ClassChange, QueueReport
from wattif_operator.controllers.queues import QueueStatuses
from wattif_operator.metrics.registry import OperatorMetrics
from wattif_operator.priority_classes.recreation import ClassRecreator
from wattif_operator.work_queue import WorkQueue


class ClassActions:
    def __init__(
        self,
        classes: ClassRecreator,
        work_queue: WorkQueue,
        queues: QueueStatuses,
        reports: Callable[[float], Sequence[QueueReport]],
        metrics: OperatorMetrics,
    ) -> None:
        self._classes = classes
        self._work_queue = work_queue
        self._queues = queues
        self._reports = reports
        self._metrics = metrics

    async def resume(self) -> None:
        """Takes up the recreations that an earlier leader left unfinished."""
        for name in await self._classes.saved():
            self._classes.unfinished.add(name)
            self._work_queue.submit(name, partial(self._classes.finish, name))

    def change(self, changes: Sequence[ClassChange], charged: Collection[str], now: float) -> None:
        if not (changes or charged):
            return
        save = {*charged, *(change.queue for change in changes)}
        ledgers = self._queues.update(self._reports(now), now, save)
        for change in changes:
            self._work_queue.submit(change.name, partial(self._recreate, change, ledgers.get(change.queue)))

    async def _recreate(self, change: ClassChange, ledger_saved: asyncio.Event | None) -> None:
        if change.name in self._classes.unfinished:  # A class that is missing waits for no ledger.
            await self._classes.finish(change.name)
        if ledger_saved is not None:
            await ledger_saved.wait()
        absent_seconds = await self._classes.set_value(change.name, change.value, change.original)
        if absent_seconds is not None:
            self._metrics.recreated(change.name, absent_seconds)
            message = (
                f"the PriorityClass {change.name!r} is now {change.value}; its own value is {change.original}"
            )
            self._queues.note(change.queue, "PriorityClassRecreated", message)
