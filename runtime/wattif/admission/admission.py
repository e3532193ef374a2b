"""Admission as its callers see it: events in, actions out.

It has no clock and does no I/O, and all its state can be rebuilt from API objects. This file only joins the
parts, and gives each what it needs. `cycle` has the steps.
"""

import math
from collections.abc import Callable, Iterable, Sequence

from wattif.admission.actions import Actions, Outbox
from wattif.admission.autoscaling import NodeRequests
from wattif.admission.cache.allocations import Allocations
from wattif.admission.cache.evictions import Evictions
from wattif.admission.cache.jobs import JobCache
from wattif.admission.cache.reservations import Reservations
from wattif.admission.cache.resource_quotas import ResourceQuotas
from wattif.admission.cache.usage_by_priority import UsageByPriority
from wattif.admission.cache.workloads import WorkloadCache
from wattif.admission.cycle import Cycle
from wattif.admission.events.jobs import JobTracker
from wattif.admission.events.pod_groups import PodGroupTracker
from wattif.admission.events.pods import PodTracker
from wattif.admission.events.queues import QueueTracker
from wattif.admission.handover import Handover, Unsaved
from wattif.admission.interface import Standing
from wattif.admission.lifecycle.jobs import JobLifecycle
from wattif.admission.lifecycle.placeholders import Placeholders
from wattif.admission.lifecycle.priority import WorkloadPriority
from wattif.admission.lifecycle.progress import RunProgress
from wattif.admission.lifecycle.quota_deadlock import QuotaDeadlocks
from wattif.admission.lifecycle.readiness import Readiness
from wattif.admission.lifecycle.reconciler import Reconciler
from wattif.admission.lifecycle.replan import Replanner
from wattif.admission.lifecycle.single_pods import SinglePods
from wattif.admission.lifecycle.state_machine import StateMachine
from wattif.admission.lifecycle.suspension import Suspension
from wattif.admission.lifecycle.time_limits import TimeLimits
from wattif.admission.lifecycle.timeouts import GangTimeouts
from wattif.admission.pending.failed_preemptors import FailedPreemptors
from wattif.admission.pending.inadmissible import Inadmissible
from wattif.admission.pending.order import PendingOrder
from wattif.admission.pending.plugins import PolicyPlugins
from wattif.admission.pending.queue import PendingQueue
from wattif.admission.pending.quota_check import QuotaCheck
from wattif.admission.pending.reasons import WaitReasons
from wattif.admission.pending.search import PendingSearch
from wattif.admission.placement.placer import Placer
from wattif.admission.power_budget.budgets import PowerBudgets
from wattif.admission.preemption.preemptor import Preemptor
from wattif.admission.queues.class_recreation import ClassRecreation
from wattif.admission.queues.fair_share import FairShare
from wattif.admission.queues.tree import QueueTree
from wattif.admission.reports import GroupReport, PowerReport, QueueReport
from wattif.admission.reservation.backfill import Backfill
from wattif.admission.reservation.forecast import RoomForecast
from wattif.admission.reservation.starvation import Starvation
from wattif.admission.reservation.watts import WattForecast
from wattif.admission.sleep.slices import KeptSlices
from wattif.admission.sleep.step import SleepStep
from wattif.admission.sleep.switches import PowerSwitches
from wattif.admission.sleep.unplaced import PodsByShape, UnplacedPods, by_shape
from wattif.admission.sleep.waking import Waking
from wattif.admission.status import StatusReporter
from wattif.admission.turn import Turns
from wattif.api.devices import ResourceSlice
from wattif.api.failures import SchedulingFailure
from wattif.api.job import BatchJob
from wattif.api.node import Node
from wattif.api.objects import Namespace, PriorityClass
from wattif.api.pod import Pod
from wattif.api.power_policy import PowerBudget
from wattif.api.power_state import PowerState
from wattif.api.queue import PodGroup, Queue
from wattif.api.resource_quota import ResourceQuota
from wattif.cache.cluster import Keyed
from wattif.framework.runtime import Framework
from wattif.references import Referrers


class Admission:
    """Decides about queued pods on the cluster that `frameworks`, one for each profile, share.

    It keeps every pod that it is told about in that cluster: a bound pod on its node, and an admitted one on
    its planned node. The caller may place and remove other pods itself. At start-up, tell it of all other
    objects, then of the pods, and only then run a cycle.

    `start_timestamp` is the date of time 0, in seconds since the epoch. `request_nodes` is False where there
    is no autoscaler to show pods to. With `isolate_plugin_errors`, a workload about which a plugin raises
    waits with the error as its message, and the cycle goes on. With `show_jobs`, a whole job that lacks only
    room is resumed, so that the autoscaler sees its pods.

    `unschedulable` is for a simulator, which tells of no plain pod and has no drivers. It gives the plain
    pods that wait, and each switch of a node then counts as carried out.
    """

    def __init__(
        self,
        frameworks: Sequence[Framework],
        queue_all: bool = False,
        start_timestamp: float = 0.0,
        request_nodes: bool = True,
        isolate_plugin_errors: bool = False,
        show_jobs: bool = False,
        unschedulable: PodsByShape | None = None,
    ) -> None:
        self.cluster = cluster = frameworks[0].cluster
        outbox, placer = Outbox(), Placer(frameworks)
        self._disturbed_nodes: set[str] = set()

        self._queues = queues = QueueTree(start_timestamp, cluster.tables.offers)
        self._fair_share = fair_share = FairShare(cluster, queues)
        classes = ClassRecreation(queues)

        self._referrers = referrers = Referrers(cluster)
        self._workloads = workloads = WorkloadCache(referrers)
        usage_by_priority = UsageByPriority(cluster, workloads.members)
        allocations = Allocations(cluster, workloads, usage_by_priority, classes, referrers, outbox)
        reservations = Reservations(cluster, outbox)
        jobs, resource_quotas = JobCache(), ResourceQuotas(workloads)
        evictions = Evictions(workloads, allocations, jobs, outbox)
        self._power_budgets = budgets = PowerBudgets(placer, reservations, start_timestamp)
        preemptor = Preemptor(placer, queues, classes, workloads, usage_by_priority, evictions, budgets)

        pending = PendingQueue()
        plugins = PolicyPlugins(placer, fair_share, start_timestamp, isolate_plugin_errors)
        order = PendingOrder(pending, fair_share, plugins)
        search = PendingSearch(pending, placer)
        self._forecast = forecast = RoomForecast(placer, workloads.members)
        quota = QuotaCheck(queues, pending, order, placer, search, reservations, forecast.will_have_quota)
        watts = WattForecast(placer, budgets, reservations, forecast, lambda: self._sleep.sleepers())
        failed = FailedPreemptors(placer, queues)
        inadmissible = Inadmissible(
            placer, queues, workloads, reservations, pending, search, quota, preemptor, failed, budgets
        )

        self._queue_tracker = QueueTracker(cluster, queues, classes, workloads, pending)
        self._group_tracker = PodGroupTracker(cluster, queues, workloads, reservations)
        self._job_tracker = JobTracker(queues, workloads, jobs, allocations, self._group_tracker, outbox)
        self._pod_tracker = PodTracker(
            cluster,
            placer.frameworks,
            queue_all,
            queues,
            workloads,
            allocations,
            reservations,
            evictions,
            jobs,
            resource_quotas,
            referrers,
            self._disturbed_nodes,
        )

        states = StateMachine(workloads, reservations, resource_quotas, pending, plugins)
        priority = WorkloadPriority(classes.known, classes.originals, usage_by_priority)
        readiness = Readiness(
            cluster,
            self.queue_of,
            queues,
            workloads,
            jobs,
            reservations,
            resource_quotas,
            priority,
            plugins,
            states,
            outbox,
        )
        progress = RunProgress(workloads, classes, priority, outbox)
        timeouts = GangTimeouts(allocations, reservations, evictions)
        placeholders = Placeholders(
            placer, workloads, allocations, reservations, classes, referrers, self._disturbed_nodes
        )
        whole_jobs = JobLifecycle(
            queues, workloads, jobs, reservations, evictions, placeholders, priority, outbox
        )
        reconciler = Reconciler(
            workloads,
            reservations,
            self._group_tracker,
            whole_jobs,
            progress,
            timeouts,
            TimeLimits(timeouts, evictions),
            resource_quotas,
            readiness,
            states,
            SinglePods(workloads, jobs, priority, progress, plugins, states),
        )

        self._switches = PowerSwitches(cluster, outbox, simulated=unschedulable is not None)
        self._kept_slices = KeptSlices(cluster)
        unplaced = UnplacedPods(
            placer, reservations, unschedulable or self._unschedulable, self._switches.simulated
        )
        self._sleep = SleepStep(placer, self._switches, unplaced, budgets)

        on_error = states.on_plugin_error
        node_requests = NodeRequests(placer, queues, pending, search, order, quota, on_error, outbox, budgets)
        self._cycle = Cycle(
            cluster,
            queues,
            fair_share,
            classes,
            reservations,
            evictions,
            pending,
            order,
            inadmissible,
            states,
            reconciler,
            Replanner(placer, workloads, allocations, plugins, budgets, self._disturbed_nodes),
            Turns(
                placer,
                queues,
                workloads,
                allocations,
                reservations,
                pending,
                order,
                inadmissible,
                quota,
                resource_quotas,
                plugins,
                preemptor,
                states,
                reconciler,
                budgets,
                Waking(placer, reservations, states, self._sleep, budgets),
            ),
            Starvation(
                placer, queues, reservations, pending, search, order, forecast, budgets, watts, on_error
            ),
            Backfill(placer, reservations, pending, search, order, quota, forecast, watts),
            node_requests if request_nodes else None,
            QuotaDeadlocks(resource_quotas, jobs),
            Suspension(workloads, jobs, evictions, reconciler, outbox, show_jobs and request_nodes),
            self._sleep,
            outbox,
            budgets,
        )
        self._handover = Handover(self._cycle, workloads, preemptor, plugins)
        reasons = WaitReasons(placer, quota, preemptor, start_timestamp)
        self._status = StatusReporter(
            placer, queues, fair_share, classes, workloads, pending, order, reasons, resource_quotas, budgets
        )

    # Events

    def put(self, item: Node | Keyed, now: float) -> None:
        """An object other than a pod was added or changed."""
        if isinstance(item, PodGroup):
            self._group_tracker.put(item, now)
        elif isinstance(item, BatchJob):
            self._job_tracker.put(item, now)
        elif isinstance(item, Node):
            if self._switches.put_node(item):
                self._disturbed_nodes.add(item.name)
        elif isinstance(item, Queue):
            self._queue_tracker.put(item, now)
        elif isinstance(item, PriorityClass):
            self._queue_tracker.put_class(item)
        else:
            if self._kept_slices.by_node and isinstance(item, ResourceSlice):
                self._drop_slices(self._kept_slices.replaced_by(item), now)
            self.cluster.put(item)
            self._pod_tracker.object_changed(item, now)
            if isinstance(item, Namespace):
                self._pod_tracker.namespace_changed(item.name, now)
            elif isinstance(item, ResourceQuota):
                self._pod_tracker.quotas_changed(item.namespace)

    def delete(self, item: Node | Keyed, now: float) -> None:
        """An object other than a pod has gone. A newer Queue or PodGroup of the same name is left alone."""
        if isinstance(item, PodGroup):
            self._group_tracker.delete(item)
        elif isinstance(item, BatchJob):
            self._job_tracker.delete(item, now)
        elif isinstance(item, Node):
            self.cluster.remove_node(item.name)
            self._switches.forget(item.name)
            self._disturbed_nodes.add(item.name)
        elif isinstance(item, Queue):
            self._queue_tracker.delete(item, now)
        elif isinstance(item, PriorityClass):
            self._queue_tracker.delete_class(item)
        elif not (isinstance(item, ResourceSlice) and self._kept_slices.keep(item)):
            self.cluster.delete(type(item), item.key)
            self._pod_tracker.object_changed(item, now)
            if isinstance(item, ResourceQuota):
                self._pod_tracker.quotas_changed(item.namespace)

    def _drop_slices(self, slices: Iterable[ResourceSlice], now: float) -> None:
        for each in slices:
            self.cluster.delete(ResourceSlice, each.key)
            self._pod_tracker.object_changed(each, now)

    def put_pod(self, pod: Pod, now: float, failure: SchedulingFailure | None = None) -> None:
        """A pod was added or changed. `failure` is what kube-scheduler says, if it has failed to place it."""
        self._pod_tracker.put(pod, now, failure)

    def delete_pod(self, uid: str, now: float) -> None:
        self._pod_tracker.delete(uid, now)

    def put_power(self, node: str, state: PowerState) -> None:
        """For a simulator, whose Nodes carry no sleep taint."""
        self._switches.observe(node, state)

    def _unschedulable(self) -> Iterable[Iterable[Pod]]:
        return by_shape(self._pod_tracker.unschedulable())

    def ask_checks_again(self) -> None:
        """What a check plugin goes by has changed, so the times that it gave no longer stand."""
        self._workloads.mark_changed(each for each in self._workloads.by_serial.values() if each.obstacle)

    def never_ends(self, uid: str) -> None:
        """Says that a placed pod will stay, so that no room is held in the hope that it will go."""
        self._forecast.never_ending.add(uid)

    def report_binds(self, to: Callable[[str], object]) -> None:
        """It gets the node of each queued pod that is bound. Its room in `cluster` was taken already."""
        self._cycle.turns.allocations.on_bind = to

    def take_over(self, unsaved: Unsaved, now: float) -> None:
        """Call it after the pods and before the first cycle, to carry on where another admission is."""
        self._handover.take_over(unsaved, now)

    # Decisions

    def cycle(self, now: float, min_priority: float = -math.inf) -> Actions:
        """Call it after any events, and again at the `wake_at` that it gives.

        With `min_priority`, it stops at the first workload whose pods have a lower priority, penalty
        included, so that plain pods can go in between. `wake_at` is then `now`.
        """
        if self._kept_slices.by_node:
            self._drop_slices(self._kept_slices.outdated(), now)
        if not self._referrers.shared:
            return self._cycle.run(now, min_priority)
        self._pod_tracker.pass_on_shared_claims(now)
        actions = self._cycle.run(now, min_priority)
        if self._referrers.outdated():
            actions.wake_at = now
        return actions

    # Questions

    def queue_of(self, pod: Pod) -> str | None:
        """The pod's queue, or None if it is a plain pod or another scheduler's."""
        return self._pod_tracker.queue_of(pod)

    def awaits_slices(self, node: str) -> bool:
        """Whether a node that sleeps or wakes has lost ResourceSlices, and has yet to publish them again."""
        return node in self._kept_slices.by_node

    def is_bound(self, pod: Pod) -> bool:
        """For a pod in `cluster`, whose copy there may be from when it was only planned."""
        member = self._workloads.members.get(pod.uid)
        return bool((pod if member is None else member.pod).node_name)

    def saved(self, now: float) -> list[Queue | PodGroup]:
        """The Queues and PodGroups, with the status that the operator would write now."""
        return self._handover.saved(now)

    def unsaved(self) -> Unsaved:
        return self._handover.unsaved()

    def budget_draws(self) -> dict[str, tuple[PowerBudget, float]]:
        """By PowerPolicy, its budget and the watts that count against it, as of the last cycle."""
        budgets = self._power_budgets
        drawn = budgets.in_force.total(budgets.draw.watts).tolist() if budgets.any else []
        pairs = zip(budgets.in_force.policies, drawn, strict=True)
        return {policy.name: (policy.budget, watts) for policy, watts in pairs if policy.budget}

    def group_reports(self, now: float, name_pods: bool = True) -> list[GroupReport]:
        """Every PodGroup and every other workload that waits, as of the last cycle.

        Without `name_pods`, a pod that is too large goes unnamed, so that messages can be counted by cause.
        """
        return self._status.group_reports(now, name_pods)

    def queue_reports(self, now: float) -> list[QueueReport]:
        return self._status.queue_reports(now)

    def power_reports(self, now: float) -> list[PowerReport]:
        return self._sleep.reports() if self._sleep.is_needed else []

    def standings(self, now: float) -> list[Standing]:
        """Each queue's share and penalty. Unlike the reports, it takes no longer when many workloads wait."""
        return [self._fair_share.standing(queue, now) for queue in self._queues.defined()]
