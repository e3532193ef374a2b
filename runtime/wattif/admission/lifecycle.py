"""Works out a group's state from its members: phase, charge, timeouts and expiry."""

import math
from heapq import heappop, heappush

from wattif.admission.actions import Cause
from wattif.admission.books import REPEAT_SECONDS, Books
from wattif.admission.group import Group, charge_key, total_requests
from wattif.admission.line import tally
from wattif.admission.order import Order
from wattif.admission.policy import Wait
from wattif.admission.readiness import Readiness
from wattif.admission.roster import Roster
from wattif.admission.runs import begin_run, begins_another_run
from wattif.api.queue import Phase, PodGroup
from wattif.api.resources import PODS, add_amounts

FIRST_BACKOFF_SECONDS = 10
MAX_BACKOFF_SECONDS = 600
BARRIER_MESSAGE = "gang is incomplete"

_FINISHED = (Phase.COMPLETED, Phase.FAILED)


class Lifecycle:
    def __init__(self, books: Books, roster: Roster, order: Order) -> None:
        self._books = books
        self._roster = roster
        self._order = order
        self._readiness = Readiness(books, roster, order)
        self._timers: list[tuple[float, int, Group]] = []

    def run(self, now: float) -> None:
        """Settles the groups that changed, and those whose time has come."""
        books, timers = self._books, self._timers
        while timers and timers[0][0] <= now:
            due, _, group = heappop(timers)
            if group.due == due:
                group.due = math.inf
                books.dirty[group] = None
        if self._readiness.ask_again:
            books.dirty.update(dict.fromkeys(self._readiness.ask_again))
            self._readiness.ask_again.clear()
        if books.evicted:
            self._forget_refused_evictions(now)
        self.settle_changed(now)

    def reconsider_all(self) -> None:
        """A queue or a class has changed, and with it perhaps any group's priority."""
        books = self._books
        books.line.changed = True
        books.dirty.update(dict.fromkeys(books.groups.values()))
        books.active.clear()
        books.priorities.clear()

    def settle_changed(self, now: float) -> None:
        books = self._books
        while books.dirty:
            groups, books.dirty = books.dirty, {}
            for group in groups:
                self.settle(group, now)

    @property
    def wake_at(self) -> float:
        timers = self._timers
        while timers and timers[0][2].due != timers[0][0]:
            heappop(timers)
        return min(timers[0][0] if timers else math.inf, next(iter(self._books.evicted.values()), math.inf))

    def settle(self, group: Group, now: float) -> None:
        books = self._books
        books.line.remove(group)
        group.batch, group.obstacle = [], None
        if group.lone and group.waiting and next(iter(group.waiting.values())).pod.group:
            self._roster.rejoin(group)
        if group.planned or group.bound:
            if group.phase in _FINISHED:
                self._reopen(group)
        elif group.waiting and (group.phase in _FINISHED or group.owners or group.leaving):
            self._reopen(group)
        due = self._follow_admitted(group, now) if group.planned or group.bound else math.inf
        if not (group.planned or group.bound):
            due = self._follow_idle(group, now)
        if group.waiting:
            due = min(due, self._readiness.line_up(group, now))
        elif group.hold is not None:
            books.drop_hold(group)
        self._wake(group, due)

    def passes_checks(self, group: Group, now: float) -> bool:
        """Asks the check plugins, and takes the group out of the line if one says to wait."""
        wait = self._order.check(group, now)
        if wait is not None:
            self.set_aside(group, wait, now)
        return wait is None

    def set_aside(self, group: Group, wait: Wait, now: float) -> None:
        self._books.line.remove(group)
        self._books.drop_hold(group)
        self._wake(group, min(group.due, self._readiness.delay(group, wait, now)))

    def _wake(self, group: Group, due: float) -> None:
        if due != group.due:
            group.due = due
            if due < math.inf:
                heappush(self._timers, (due, group.serial, group))

    def _forget_refused_evictions(self, now: float) -> None:
        books = self._books
        for uid in [uid for uid, deadline in books.evicted.items() if deadline <= now]:
            del books.evicted[uid]
            books.line.changed = True
            if (member := books.members.get(uid)) is not None and member.state is member.group.leaving:
                member.move(member.group.bound)
                books.dirty[member.group] = None

    def _reopen(self, group: Group) -> None:
        if begins_another_run(group):
            group.account.promised.discard(group.charge_key)
            begin_run(group)
        if group.phase in _FINISHED:
            group.phase, group.finished = Phase.PENDING, None

    # Groups that take room

    def _follow_admitted(self, group: Group, now: float) -> float:
        books = self._books
        if group not in books.active:
            pod = next(iter((group.bound or group.planned).values())).pod
            self._readiness.describe(group, pod)
            books.active[group] = group.priority
            tally(books.priorities, group.priority, 1)
            group.charge_key = group.charge_key or charge_key(group, pod)
            if not group.charged:
                group.account.promise(group.charge_key)
        missing = group.missing
        if missing + len(group.planned) <= 0:
            group.phase = Phase.RUNNING
            if not group.planned:
                group.rollbacks, group.retry_at, group.last_failure = 0, None, ""
            if not group.charged and (group.spec or group.lone):
                self._charge(group, now)
        elif group.phase is not Phase.RUNNING:
            group.phase = Phase.INQUEUE
        due = self._keep_for_missing(group, missing, now) if missing > 0 else self._be_whole(group)
        if group.planned:
            deadline = next(iter(group.planned.values())).planned_at + group.timeout_seconds
            if deadline <= now:
                deadline = self._last_progress(group) + group.timeout_seconds
            if deadline <= now:
                self._roll_back(group, now)
                return now
            due = min(due, deadline)
        return due

    def _last_progress(self, group: Group) -> float:
        """After a burst, pods stand in kube-scheduler's own queue, which is no failure while that moves."""
        planned_at = next(iter(group.planned.values())).planned_at
        if any(member.refusal and BARRIER_MESSAGE not in member.refusal for member in group.planned.values()):
            return planned_at
        return max((at for planned, at in self._books.binds if planned <= planned_at), default=planned_at)

    def _charge(self, group: Group, now: float) -> None:
        group.charged = True
        if group.account.charge_run(group.charge_key, group.started, now):
            self._books.classes.repriced(group.account, for_run=True)
            if group.account.name not in self._books.actions.charged:
                self._books.actions.charged.append(group.account.name)
        if group.started is None:
            group.started = now

    def _be_whole(self, group: Group) -> float:
        if group.incomplete_since is not None or group.lost:
            group.incomplete_since = None
            self._books.short.pop(group, None)
            self._books.drop_kept(group)
        return math.inf

    def _keep_for_missing(self, group: Group, missing: int, now: float) -> float:
        books = self._books
        if group.incomplete_since is None:
            group.incomplete_since = now
        deadline = group.incomplete_since + group.timeout_seconds
        if deadline <= now and group in books.short:
            message = (
                f"{group.title} was {missing} short of its {group.min_member} members "
                f"for {group.timeout_seconds:g}s"
            )
            books.evict_group(group, Cause.MEMBER_LOST, message, now)
            return math.inf
        lost = group.lost[-missing:]
        books.drop_kept(group)
        group.lost, group.kept_quota = lost, {}
        for pod, node in lost:
            books.cluster.hold(pod, node)
            add_amounts(group.kept_quota, {**pod.requests, PODS: 1})
        add_amounts(group.kept_quota, total_requests(group.active[:1]), missing - len(lost))
        add_amounts(group.account.claimed, group.kept_quota)
        books.short[group] = None
        books.line.changed = True
        return max(deadline, now + 1e-3)  # After a restart, the replacement gets one try.

    def _roll_back(self, group: Group, now: float) -> None:
        books, planned = self._books, list(group.planned.values())
        refused = [member for member in planned if member.refusal]
        # Where one member is refused, the others only report that the bind barrier gave up on them.
        culprits = [member for member in refused if BARRIER_MESSAGE not in member.refusal] or refused
        for member in culprits or planned:
            member.avoid = (*member.avoid[-7:], member.node)
        first = (culprits or planned)[0]
        message = f"pod {first.pod.name} was not bound within {group.timeout_seconds:g}s"
        message += f": {first.refusal}" if first.refusal else ""
        if group.missing + len(planned) > 0:
            books.evict_group(group, Cause.BIND_TIMEOUT, message, now)
        for member in list(group.planned.values()):
            books.withdraw(member, now)
        backoff = FIRST_BACKOFF_SECONDS * 2 ** min(group.rollbacks, 16)
        group.rollbacks += 1
        group.retry_at, group.last_failure = now + min(backoff, MAX_BACKOFF_SECONDS), message

    # Groups that take none

    def _follow_idle(self, group: Group, now: float) -> float:
        books = self._books
        if group in books.active:
            tally(books.priorities, books.active.pop(group), -1)
        group.account.promised.discard(group.charge_key)
        self._be_whole(group)
        if group.spec is not None:
            group.min_member = group.spec.min_member
        if group.phase not in _FINISHED:
            group.phase = Phase.PENDING
        if group.waiting or group.leaving:
            group.empty_since = None
            return math.inf
        if group.phase is Phase.PENDING:
            self._finish(group, now)
        spec = group.spec
        # It may have run unobserved, or its status may have been saved and its queue's ledger not.
        was_whole = (spec and spec.status.started) or (
            group.started is not None and group.successes + group.failed >= group.min_member
        )
        ran = group.phase is Phase.COMPLETED or (group.phase is Phase.FAILED and was_whole)
        if ran and not group.charged and group.charge_key and (spec or group.lone):
            self._charge(group, now)
        if spec is None:
            if not group.ended:
                self._roster.forget(group)
            return math.inf
        return self._expire(group, spec, now)

    def _expire(self, group: Group, spec: PodGroup, now: float) -> float:
        if group.empty_since is None:
            group.empty_since = now
        since = group.empty_since if group.finished is None and spec.made else group.finished
        if since is None or spec.ttl_seconds is None:
            return math.inf
        if now < since + spec.ttl_seconds:
            return since + spec.ttl_seconds
        self._books.actions.expired.append(spec)
        return now + REPEAT_SECONDS

    def _finish(self, group: Group, now: float) -> None:
        if group.successes >= group.min_member:
            group.phase, group.finished = Phase.COMPLETED, now
        elif group.failed or (group.failed_before and group.ended):
            group.phase, group.finished = Phase.FAILED, now
