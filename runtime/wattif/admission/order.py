"""The order in which waiting groups get their turn, and the calls to policy plugins."""

import math
from collections.abc import Callable, Iterable, Iterator
from heapq import heapify, heappop, heappush
from numbers import Real
from typing import Any

from wattif.admission.account import Account
from wattif.admission.books import Books
from wattif.admission.group import Group, total_requests
from wattif.admission.line import Bucket
from wattif.admission.policy import CheckPlugin, Moment, OrderPlugin, Standing, Wait, WaitingGroup
from wattif.api.frozen import FrozenMap
from wattif.api.resources import add_amounts
from wattif.errors import PluginError
from wattif.framework.calls import guarded

ERROR_RETRY_SECONDS = 10

Key = tuple[Any, ...]
"""Lower goes first. It ends in the group's entry in its bucket."""


class Order:
    def __init__(self, books: Books, isolate_errors: bool) -> None:
        self._isolates_errors = isolate_errors
        self._books = books
        frameworks = books.room.frameworks
        # There is one line, so like kube-scheduler's queue it has one order: the first profile's.
        self._plugins = [each for each in frameworks[""].profile.policies if isinstance(each, OrderPlugin)]
        self._checks = {
            framework: [each for each in framework.profile.policies if isinstance(each, CheckPlugin)]
            for framework in frameworks.values()
        }
        self.has_checks = any(self._checks.values())

    def key(self, bucket: Bucket, entry: Key, now: float) -> Key:
        account = bucket.account
        return (
            -account.lowered(bucket.priority, now),
            self._queue_ranks_or_last(account, now) if self._plugins else (),
            entry[0],
            self._books.accounts.fair_key(account, now),
            entry,
        )

    def key_of(self, group: Group, now: float) -> Key:
        assert group.bucket is not None
        return self.key(group.bucket, group.entry, now)

    def ordered(
        self, buckets: Iterable[Bucket], now: float, depth: int | None = None, longest: float | None = None
    ) -> list[Group]:
        """The first `depth` groups of each bucket as they stand now, but none longer than `longest`."""
        standings: dict[tuple[Account, int], Key] = {}
        keys = []
        for bucket in buckets:
            entries = bucket.entries[:depth]
            if longest is not None:
                entries = [each for each in entries if (each[-1].expected_seconds or math.inf) <= longest]
                if not entries:
                    continue
            standing = standings.get((bucket.account, bucket.priority))
            if standing is None:
                standing = standings[bucket.account, bucket.priority] = self.key(bucket, ((),), now)
            priority, queue_ranks, _, share, _ = standing
            keys += [(priority, queue_ranks, entry[0], share, entry) for entry in entries]
        keys.sort()
        return [key[-1][-1] for key in keys]

    def turns(self, buckets: list[Bucket], wanted: Callable[[Bucket], bool], now: float) -> Iterator[Bucket]:
        """Yields the bucket whose first group is next, sorting again after each.

        A bucket comes up again only if its first group has left, and while it is `wanted`.
        """
        lanes: dict[Account, list[tuple[int, Key, Bucket]]] = {}
        for bucket in buckets:
            lanes.setdefault(bucket.account, []).append((-bucket.priority, bucket.entries[0], bucket))
        for lane in lanes.values():
            heapify(lane)
        heads = self._heads(lanes, now)
        while heads:
            account = heappop(heads)[1]
            lane = lanes[account]
            _, entry, bucket = heappop(lane)
            moved = False
            if bucket.entries and bucket.entries[0] is entry and wanted(bucket):
                yield bucket
                moved = not bucket.entries or bucket.entries[0] is not entry
            if bucket.entries and bucket.entries[0] is not entry:
                heappush(lane, (-bucket.priority, bucket.entries[0], bucket))
            while lane and not wanted(lane[0][2]):
                heappop(lane)
            if not lane:
                del lanes[account]
            if moved and len(account.chain[-1].subtree) > 1:  # Its relatives' shares have changed too.
                heads = self._heads(lanes, now)
            elif lane:
                heappush(heads, (self.key(lane[0][2], lane[0][1], now) if heads else (), account))

    def _heads(
        self, lanes: dict[Account, list[tuple[int, Key, Bucket]]], now: float
    ) -> list[tuple[Key, Account]]:
        if len(lanes) == 1:
            return [((), *lanes)]  # type: ignore[list-item]
        heads = [(self.key(lane[0][2], lane[0][1], now), account) for account, lane in lanes.items()]
        heapify(heads)
        return heads

    # Plugins

    def ranks(self, group: Group) -> tuple[float, ...]:
        if not self._plugins:
            return ()
        view = _view(group)
        return tuple(_number(plugin, guarded(plugin, plugin.rank, view)) for plugin in self._plugins)

    def _queue_ranks_or_last(self, account: Account, now: float) -> tuple[float, ...]:
        try:
            return self._queue_ranks(account, now)
        except PluginError as error:
            self.after_error(error, now)
            return (math.inf,)

    def _queue_ranks(self, account: Account, now: float) -> tuple[float, ...]:
        standing, moment = self.standing(account, now), self._moment(now)
        return tuple(
            _number(each, guarded(each, each.rank_queue, standing, moment)) for each in self._plugins
        )

    def standing(self, account: Account, now: float) -> Standing:
        allocated: dict[str, int] = {}
        for each in account.subtree:
            add_amounts(allocated, each.used)
        in_use = FrozenMap({resource: amount for resource, amount in allocated.items() if amount})
        share = self._books.accounts.share(account.subtree, now)
        return Standing(account.queue, in_use, share, account.penalty(now))

    def check(self, group: Group, now: float) -> Wait | None:
        try:
            if self._isolates_errors and group.bucket is None:
                self._probe(group, now)
            return self._check(group, now) if self.has_checks else None
        except PluginError as error:
            return self.after_error(error, now)

    def after_error(self, error: PluginError, now: float) -> Wait:
        """Raises it, unless errors are isolated."""
        if not self._isolates_errors:
            raise error
        return Wait(str(error), now + ERROR_RETRY_SECONDS)

    def _probe(self, group: Group, now: float) -> None:
        """Finds a pod that a plugin can't cope with before it is in the line, where many steps would."""
        self.ranks(group)
        if self._plugins:
            self._queue_ranks(group.account, now)
        for pod in {member.pod.shape: member.pod for member in group.batch}.values():
            framework = self._books.room.framework(pod)
            if not all(plugin.in_tree for plugin in framework.profile.filters):
                framework.feasible(pod)

    def _check(self, group: Group, now: float) -> Wait | None:
        view, moment = _view(group), self._moment(now)
        for plugin in self._checks[self._books.room.framework(view.pods[0])]:
            wait = guarded(plugin, plugin.check, view, moment)
            if wait is None:
                continue
            if not isinstance(wait, Wait):
                raise PluginError(plugin.name, f"check must return a Wait or None, not {wait!r}")
            return Wait(f"{plugin.name}: {wait.message}", _number(plugin, wait.until))
        return None

    def _moment(self, now: float) -> Moment:
        return Moment(now, self._books.accounts.start_timestamp + now, self._books.cluster)


def _view(group: Group) -> WaitingGroup:
    return WaitingGroup(
        group.namespace,
        group.name,
        group.account.queue,
        tuple(member.pod for member in group.batch),
        FrozenMap(total_requests(group.batch)),
        group.priority,
        group.created,
        group.expected_seconds,
    )


def _number(plugin: OrderPlugin | CheckPlugin, answer: object) -> float:
    if not isinstance(answer, Real) or math.isnan(answer):
        raise PluginError(plugin.name, f"a rank or a time must be a number, not {answer!r}")
    return float(answer)
