"""One term as leader: feeds admission, runs its cycles, and hands what comes back to the work_queues.

A term starts from the API objects alone and leaves nothing behind, so it may end at any moment.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import partial

from wattif.admission.actions import Actions, NewGroup
from wattif.admission.admission import Admission
from wattif.api.objects import PriorityClass
from wattif.api.types.pod_groups import made_group_manifest
from wattif.cache.cluster import Cluster
from wattif.framework.profile import Profile
from wattif.framework.runtime import Framework
from wattif_kube import ApiError, Client
from wattif_operator.carbon_source import CarbonSource
from wattif_operator.controllers.pod_groups import GroupStatuses
from wattif_operator.controllers.priority_classes import ClassActions
from wattif_operator.controllers.queues import QueueStatuses
from wattif_operator.event_handlers import EventHandlers
from wattif_operator.metrics.energy import EnergyMetrics
from wattif_operator.metrics.registry import OperatorMetrics
from wattif_operator.objects import create_if_absent, path_of
from wattif_operator.pods.actions import PodActions
from wattif_operator.pods.waker import Waker
from wattif_operator.pods.withdrawals import BoundMeanwhileError, Withdrawals
from wattif_operator.priority_classes.recreation import ClassRecreator
from wattif_operator.settings import ReplicaSettings
from wattif_operator.work_queue import WorkQueue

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
    settings: ReplicaSettings,
    metrics: OperatorMetrics,
    leading: Callable[[], bool],
) -> None:
    """Runs until it is cancelled."""
    while True:
        try:
            async with asyncio.TaskGroup() as tasks:
                work_queues = {
                    kind: WorkQueue(tasks, slots, leading, metrics.write_failures.labels(kind).inc)
                    for kind, slots in _CONCURRENCY.items()
                }
                await _Term(client, profiles, settings, metrics, work_queues).serve(tasks, leading)
        except* BoundMeanwhileError as errors:
            logger.warning("%s; starting over from the API objects", errors.exceptions[0])


class _Term:
    def __init__(
        self,
        client: Client,
        profiles: Iterable[Profile],
        settings: ReplicaSettings,
        metrics: OperatorMetrics,
        work_queues: dict[str, WorkQueue],
    ) -> None:
        cluster = Cluster()
        self._client = client
        self._metrics = metrics
        self._work_queues = work_queues
        self._carbon = CarbonSource(client, settings.namespace, settings.carbon)
        profiles = map(self._carbon.added_to, profiles)
        frameworks = [Framework(cluster, profile) for profile in profiles]
        self._admission = Admission(frameworks, settings.queue_all, isolate_plugin_errors=True)
        self._classes = ClassRecreator(client, settings.namespace)
        self._pods = PodActions(client, work_queues["pod"], self._admission.queue_of, metrics)
        self._withdrawals = Withdrawals(client, work_queues["pod"])
        self._groups = GroupStatuses(client, work_queues["group"])
        self._queues = QueueStatuses(client, work_queues["queue"])
        self._class_actions = ClassActions(
            self._classes, work_queues["class"], self._queues, self._admission.queue_reports, metrics
        )
        self._waker = Waker(client, work_queues["group"])
        self._handlers = EventHandlers(client, self._admission, self._classes.replaced)
        self._handlers.listeners += [
            part.observe for part in (self._pods, self._withdrawals, self._groups, self._queues, self._waker)
        ]

    async def serve(self, tasks: asyncio.TaskGroup, leading: Callable[[], bool]) -> None:
        await self._class_actions.resume()
        await self._handlers.start(tasks)
        await self._carbon.start(tasks, self._admission.ask_checks_again)
        self._metrics.energy = EnergyMetrics(self._admission, self._carbon)
        # Being cancelled cancels `tasks` only once their block ends, so the work_queues still work.
        try:
            await self._run()
        except asyncio.CancelledError:
            if leading():
                await self._part()
            raise
        except BoundMeanwhileError:
            await self._drain("class", "pod")  # The next term must find these writes done.
            raise
        finally:
            self._metrics.end_term()

    async def _run(self) -> None:
        report_at = 0.0
        while True:
            if not self._handlers.current:
                await asyncio.sleep(REPORT_SECONDS)
                continue
            self._handlers.changed.clear()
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
                    await self._handlers.changed.wait()

    async def _part(self) -> None:
        """Saves the ledgers, and lets a recreation that has begun end."""
        now = time.time()
        reports = self._admission.queue_reports(now)
        self._queues.update(reports, now, save=[report.name for report in reports])
        self._groups.update(self._admission.group_reports(now), now, self._pods.unbound)
        await self._drain("queue", "class", "pod", "group")

    async def _drain(self, *kinds: str) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(PARTING_SECONDS):
                for kind in kinds:
                    await self._work_queues[kind].idle()

    def _carry_out(self, actions: Actions, now: float) -> None:
        self._pods.plan(actions.plans.values(), now)
        for eviction in actions.evictions:
            self._pods.evict(eviction)
        for new in actions.new_groups:
            self._work_queues["pod"].submit(f"{new.namespace}/{new.name}", partial(self._make_group, new))
        for group in actions.expired:
            path = path_of("PodGroup", group.name, group.namespace)
            self._work_queues["group"].submit(
                f"{group.uid}/expire", partial(self._client.delete, path, group.uid)
            )
        self._class_actions.change(actions.classes, actions.charged, now)

    async def _make_group(self, new: NewGroup) -> None:
        manifest = made_group_manifest(new.namespace, new.name, new.min_member, new.queue)
        try:
            await create_if_absent(self._client, manifest)
        except ApiError as error:
            if error.transient:
                raise
            # Admission asks again for as long as the group's pods exist.
            logger.warning("cannot make the PodGroup %s/%s: %s", new.namespace, new.name, error.message)

    def _report(self, now: float) -> float:
        """Returns when to report next, so that reports take a twentieth of the time at most."""
        started = time.perf_counter()
        groups, queues = self._admission.group_reports(now), self._admission.queue_reports(now)
        self._groups.update(groups, now, self._pods.unbound)
        self._queues.update(queues, now)
        self._waker.wake(now)
        self._metrics.show(queues, groups, now)
        self._metrics.keep_classes(self._admission.cluster.objects(PriorityClass))
        self._metrics.pending_writes.set(sum(map(len, self._work_queues.values())))
        self._metrics.classes_missing.set(len(self._classes.unfinished))
        return started + max(REPORT_SECONDS, 20 * (time.perf_counter() - started))
