"""Says how groups and queues stand, and why each waiting group waits. Nothing here runs in a cycle."""

import math
from collections import Counter
from datetime import UTC, datetime

from wattif.admission.actions import GroupReport, QueueReport, Reason
from wattif.admission.books import Books
from wattif.admission.group import Group
from wattif.admission.line import Demand
from wattif.admission.no_room import why_no_room
from wattif.admission.order import Order
from wattif.admission.quota import Quota
from wattif.admission.rules import queue_problem, queue_warning
from wattif.api.quantity import format_amount
from wattif.api.queue import GroupStatus, Phase, Queue

Why = tuple[Reason, str]


class Reports:
    def __init__(self, books: Books, order: Order, now: float) -> None:
        self._books = books
        self._room = books.room
        self._order = order
        self._quota = Quota(books, order)
        self._now = now
        self._no_room: dict[Demand, Why] = {}

    def groups(self) -> list[GroupReport]:
        line = self._order.ordered(self._books.line.buckets(), self._now)
        positions = {group: position for position, group in enumerate(line, 1)}
        return [
            GroupReport(
                group.spec,
                [member.pod for member in group.waiting.values()],
                group.account.name,
                _status(group),
                *self._why(group),
                positions.get(group),
            )
            for group in self._books.groups.values()
            if group.spec or group.waiting
        ]

    def queues(self) -> list[QueueReport]:
        books, now = self._books, self._now
        counts = Counter(
            (account, group.phase)
            for group in books.groups.values()
            if group.spec or group.waiting or group.planned or group.bound
            for account in group.account.chain
        )
        reports, queues = [], books.cluster.objects(Queue)
        for account in books.accounts.defined():
            standing, queue = self._order.standing(account, now), account.queue
            problem = queue_problem(queue, queues) or queue_warning(queue, books.cluster)
            report = QueueReport(
                name=account.name,
                allocated=standing.allocated,
                share=standing.share,
                penalty=standing.penalty,
                priority=books.classes.value(account, now),
                pending=counts[account, Phase.PENDING],
                inqueue=counts[account, Phase.INQUEUE],
                running=counts[account, Phase.RUNNING],
                ledger=account.ledger(now),
                problem=problem or "",
            )
            reports.append(report)
        return reports

    def _why(self, group: Group) -> Why:
        if group.incomplete_since is not None:
            return Reason.MEMBER_LOST, (
                f"it is {group.missing} short of its {group.min_member} members, and is evicted "
                f"unless they are replaced within {group.timeout_seconds:g}s"
            )
        if group.waiting:
            reason, message = self._why_waiting(group)
            if group.last_failure and reason is not Reason.BACKOFF:
                message += f"; earlier, {group.last_failure}"
            return reason, message
        if group.phase is Phase.PENDING:
            message = f"it has {group.successes} of its {group.min_member} members"
            return Reason.TOO_FEW, message + (
                f"; earlier, {group.last_failure}" if group.last_failure else ""
            )
        return _SETTLED[group.phase]

    def _why_waiting(self, group: Group) -> Why:
        accounts, bucket = self._books.accounts, group.bucket
        if group.obstacle is not None:
            return group.obstacle
        if bucket is None:
            return Reason.EVICTING, "room is held for it, and the pods in its way are leaving"
        if not self._room.could_ever_fit(bucket.demand) and self._books.cluster.nodes:
            return self._why_no_room(bucket.demand)
        if (block := accounts.block(group.account, self._now)) is not None:
            reason, name, until = block
            if reason is Reason.WINDOW:
                opens = datetime.fromtimestamp(round(accounts.start_timestamp + until), UTC)
                return reason, f"queue {name} is outside its windows until {opens:%Y-%m-%d %H:%M} UTC"
            return reason, f"queue {name} {'is closed' if reason is Reason.CLOSED else 'does not exist'}"
        if (over := self._quota.excess(group, bucket, self._now)) is not None:
            ceiling, resource, kept_for = over
            wanted = format_amount(resource, bucket.demand.quota[resource])
            limit = format_amount(resource, ceiling.queue.capability[resource])
            message = (
                f"{wanted} more {resource} would take queue {ceiling.name} past its capability of {limit}"
            )
            return Reason.QUOTA, message + (f", with quota kept for {kept_for.title}" if kept_for else "")
        reason, message = self._why_no_room(bucket.demand)
        if group.hold is not None:
            nodes = sorted(group.hold.nodes)
            more = f" and {len(nodes) - 3} more" if len(nodes) > 3 else ""
            return Reason.HOLDING, f"room is held for it on {', '.join(nodes[:3])}{more}; {message}"
        return reason, message

    def _why_no_room(self, demand: Demand) -> Why:
        if demand not in self._no_room:
            self._no_room[demand] = why_no_room(self._room, demand)
        return self._no_room[demand]


def _status(group: Group) -> GroupStatus:
    return GroupStatus(
        phase=group.phase,
        pending=len(group.waiting) + len(group.planned),
        running=len(group.bound),
        succeeded=group.successes,
        failed=max(group.failed, group.failed_before),
        succeeded_deleted=group.succeeded_deleted,
        run=group.run,
        run_since=group.run_since if group.run_since < math.inf else None,
        started=group.started if group.charged or (group.spec and group.spec.status.started) else None,
        finished=group.finished,
        incomplete_since=group.incomplete_since,
        rollbacks=group.rollbacks,
        retry_at=group.retry_at,
        last_failure=group.last_failure,
    )


_SETTLED = {
    Phase.INQUEUE: (Reason.ADMITTED, "it is admitted, and its pods are being bound"),
    Phase.RUNNING: (Reason.RUNNING, "its members are bound"),
    Phase.COMPLETED: (Reason.COMPLETED, "enough members succeeded"),
    Phase.FAILED: (Reason.FAILED, "its members ended, and too few succeeded"),
}
