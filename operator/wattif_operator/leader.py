"""One term as leader: feeds admission, runs its cycles, and hands what comes back to the writers.

A term starts from the API objects alone and leaves nothing behind, so it may end at any moment.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import partial

from wattif.admission import Actions, Admission, ClassChange, GroupReport, NewGroup
from wattif.cluster import Cluster
from wattif.framework import Framework
from wattif.profile import Profile
from wattif.wire.queues import made_group_manifest
from wattif_kube import ApiError, Client
from wattif_operator.carbon_source import CarbonSource
from wattif_operator.classes import Classes
from wattif_operator.energy_metrics import EnergyMetrics
from wattif_operator.feed import Feed
from wattif_operator.group_status import GroupStatuses
from wattif_operator.install import create_if_absent
from wattif_operator.metrics import Metrics
from wattif_operator.objects import path_of
from wattif_operator.pod_actions import PodActions
from wattif_operator.queue_status import QueueStatuses
from wattif_operator.settings import Settings
from wattif_operator.waker import Waker
from wattif_operator.withdrawals import BoundMeanwhileError, Withdrawals
from wattif_operator.writer import Writer

logger = logging.getLogger(__name__)

BATCH_SECONDS = 0.05
"""The least pause between cycles, in which events gather and the webhook is served."""
REPORT_SECONDS = 0.25
IDLE_SECONDS = 1.0
PARTING_SECONDS = 3.0

# Each kind of write has slots of its own, so that a burst of one kind never delays another.
_CONCURRENCY = {"pod": 12, "group": 6, "queue": 4, "class": 8}


async def lead(
    client: Client,
    profiles: Collection[Profile],
    settings: Settings,
    metrics: Metrics,
    leading: Callable[[], bool],
) -> None:
    """Runs until it is cancelled."""
    while True:
        try:
            await _serve_term(client, profiles, settings, metrics, leading)
        except* BoundMeanwhileError as errors:
            logger.warning("%s; starting over from the API objects", errors.exceptions[0])


async def _serve_term(
    client: Client,
    profiles: Collection[Profile],
    settings: Settings,
    metrics: Metrics,
    leading: Callable[[], bool],
) -> None:
    async with asyncio.TaskGroup() as tasks:
        writers = {
            kind: Writer(tasks, slots, leading, metrics.write_failures.labels(kind).inc)
            for kind, slots in _CONCURRENCY.items()
        }
        term = _Term(client, profiles, settings, metrics, writers)
        await term.start(tasks)
        # Being cancelled cancels the group's tasks only once this block ends, so the writers still work.
        try:
            await term.run()
        except asyncio.CancelledError:
            if leading():
                await term.part()
            raise
        except BoundMeanwhileError:
            await term.drain("class", "pod")  # The next term must find these writes done.
            raise
        finally:
            term.clear_metrics()


class _Term:
    def __init__(
        self,
        client: Client,
        profiles: Iterable[Profile],
        settings: Settings,
        metrics: Metrics,
        writers: dict[str, Writer],
    ) -> None:
        cluster = Cluster()
        self._client = client
        self._metrics = metrics
        self._writers = writers
        self._carbon = CarbonSource(client, settings.namespace, settings.carbon)
        profiles = map(self._carbon.added_to, profiles)
        frameworks = [Framework(cluster, profile) for profile in profiles]
        self._admission = Admission(frameworks, settings.queue_all, isolate_plugin_errors=True)
        self._classes = Classes(client, settings.namespace)
        self._pods = PodActions(client, writers["pod"], self._admission.queue_of, metrics)
        self._withdrawals = Withdrawals(client, writers["pod"])
        self._groups = GroupStatuses(client, writers["group"])
        self._queues = QueueStatuses(client, writers["queue"])
        self._waker = Waker(client, writers["group"])
        self._feed = Feed(client, self._admission, self._classes.replaced)
        self._feed.listeners += [
            part.observe for part in (self._pods, self._withdrawals, self._groups, self._queues, self._waker)
        ]

    async def start(self, tasks: asyncio.TaskGroup) -> None:
        for name in await self._classes.saved():
            self._classes.unfinished.add(name)
            self._writers["class"].submit(name, partial(self._classes.finish, name))
        await self._feed.start(tasks)
        await self._carbon.start(tasks, self._admission.ask_checks_again)
        self._metrics.energy = EnergyMetrics(self._admission, self._carbon)

    async def run(self) -> None:
        report_at = 0.0
        while True:
            if not self._feed.current:
                await asyncio.sleep(REPORT_SECONDS)
                continue
            self._feed.changed.clear()
            now, started = time.time(), time.perf_counter()
            actions = self._admission.cycle(now)
            cycle_seconds = time.perf_counter() - started
            self._metrics.cycles.observe(cycle_seconds)
            await self._withdrawals.land(actions.plans)
            now = time.time()
            self._carry_out(actions, now)
            if time.perf_counter() >= report_at:
                report_at = self._report(now)
                idle_seconds = IDLE_SECONDS
            else:
                idle_seconds = report_at - time.perf_counter()
            await asyncio.sleep(max(BATCH_SECONDS, cycle_seconds))
            with suppress(TimeoutError):
                async with asyncio.timeout(min(idle_seconds, actions.wake_at - time.time())):
                    await self._feed.changed.wait()

    async def part(self) -> None:
        """Saves the ledgers, and lets a recreation that has begun end."""
        now = time.time()
        reports = self._admission.queue_reports(now)
        self._queues.update(reports, now, save=[report.name for report in reports])
        self._groups.update(self._admission.group_reports(now), now, self._pods.unbound)
        await self.drain("queue", "class", "pod", "group")

    async def drain(self, *kinds: str) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(PARTING_SECONDS):
                for kind in kinds:
                    await self._writers[kind].idle()

    def clear_metrics(self) -> None:
        self._metrics.queues = ()
        self._metrics.energy = None
        self._metrics.pending_writes.set(0)
        self._metrics.classes_missing.set(0)

    def _carry_out(self, actions: Actions, now: float) -> None:
        self._pods.plan(actions.plans.values(), now)
        for eviction in actions.evictions:
            self._pods.evict(eviction)
        for new in actions.new_groups:
            self._writers["pod"].submit(f"{new.namespace}/{new.name}", partial(self._make_group, new))
        for group in actions.expired:
            path = path_of("PodGroup", group.name, group.namespace)
            self._writers["group"].submit(
                f"{group.uid}/expire", partial(self._client.delete, path, group.uid)
            )
        self._change_classes(actions.classes, actions.charged, now)

    async def _make_group(self, new: NewGroup) -> None:
        manifest = made_group_manifest(new.namespace, new.name, new.min_member, new.queue)
        try:
            await create_if_absent(self._client, manifest)
        except ApiError as error:
            if error.transient:
                raise
            # Admission asks again for as long as the group's pods exist.
            logger.warning("cannot make the PodGroup %s/%s: %s", new.namespace, new.name, error.message)

    def _change_classes(self, changes: Sequence[ClassChange], charged: Collection[str], now: float) -> None:
        if not (changes or charged):
            return
        save = {*charged, *(change.queue for change in changes)}
        ledgers = self._queues.update(self._admission.queue_reports(now), now, save)
        for change in changes:
            self._writers["class"].submit(
                change.name, partial(self._recreate, change, ledgers.get(change.queue))
            )

    async def _recreate(self, change: ClassChange, ledger_saved: asyncio.Event | None) -> None:
        if change.name in self._classes.unfinished:  # A class that is missing waits for no ledger.
            await self._classes.finish(change.name)
        if ledger_saved is not None:
            await ledger_saved.wait()
        absent_seconds = await self._classes.set_value(change.name, change.value, change.original)
        if absent_seconds is not None:
            self._metrics.recreations.labels(change.name).inc()
            self._metrics.class_absence.observe(absent_seconds)
            message = (
                f"the PriorityClass {change.name!r} is now {change.value}; its own value is {change.original}"
            )
            self._queues.note(change.queue, "PriorityClassRecreated", message)

    def _report(self, now: float) -> float:
        """Returns when to report next, so that reports take a twentieth of the time at most."""
        started = time.perf_counter()
        groups, queues = self._admission.group_reports(now), self._admission.queue_reports(now)
        self._groups.update(groups, now, self._pods.unbound)
        self._queues.update(queues, now)
        self._waker.wake(now)
        self._metrics.queues = queues
        self._metrics.oldest_wait_seconds = _oldest_waits(groups, now)
        self._metrics.pending_writes.set(sum(map(len, self._writers.values())))
        self._metrics.classes_missing.set(len(self._classes.unfinished))
        return started + max(REPORT_SECONDS, 20 * (time.perf_counter() - started))


def _oldest_waits(reports: Sequence[GroupReport], now: float) -> dict[str, float]:
    waits: dict[str, float] = {}
    for report in reports:
        for pod in report.waiting:
            waits[report.queue] = max(waits.get(report.queue, 0), now - pod.created)
    return waits
