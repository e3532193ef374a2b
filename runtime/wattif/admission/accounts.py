"""The tree of queues: shares, ceilings, what each deserves, and whether it admits now."""

import math
from collections.abc import Container, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from wattif.admission.account import Account
from wattif.admission.actions import Reason
from wattif.admission.windows import window_state
from wattif.api import keys
from wattif.api.queue import Queue
from wattif.cache.cluster import Cluster

AHEAD_SECONDS = 60
"""Present use counts as if it had already lasted this much longer, so an admission is felt at once."""


class Block(NamedTuple):
    """Why a queue admits nothing now."""

    reason: Reason
    queue: str
    """It, or the ancestor that is the cause."""
    until: float = math.inf


class Accounts:
    def __init__(self, cluster: Cluster, start_timestamp: float) -> None:
        self.by_name: dict[str, Account] = {}
        self.any_deserved = False
        self.start_timestamp = start_timestamp
        self._cluster = cluster
        self._capacity: dict[str, int] = {}
        self._capacity_epoch = -1
        self._windows: dict[Account, tuple[bool, float]] = {}

    def get(self, name: str, now: float) -> Account:
        account = self.by_name.get(name)
        if account is None:
            account = self.by_name[name] = Account(name, now)
        return account

    def defined(self) -> Iterator[Account]:
        return (self.by_name[name] for name in sorted(self.by_name) if self.by_name[name].defined)

    def put(self, queue: Queue, now: float) -> bool:
        """Says whether anything but its status changed."""
        account = self.get(queue.name, now)
        if account.defined and replace(account.queue, ledger=None) == replace(queue, ledger=None):
            return False
        account.define(queue, now)
        if queue.parent == keys.DEFAULT_QUEUE:
            self.get(queue.parent, now)
        self._link()
        return True

    def delete(self, name: str, now: float) -> None:
        account = self.get(name, now)
        account.define(Queue(name=name, uid=account.queue.uid), now)
        account.defined = False
        self._link()

    def forget_unused(self, in_use: Container[Account]) -> list[Account]:
        """Drops the accounts of queues that don't exist, except those `in_use`, and returns them."""
        unused = [each for each in self.by_name.values() if not (_exists(each) or each in in_use)]
        for account in unused:
            del self.by_name[account.name]
        return unused

    def _link(self) -> None:
        self._windows.clear()
        accounts = [self.by_name[name] for name in sorted(self.by_name)]
        parents = {account.name: account for account in accounts if _exists(account)}
        for account in accounts:
            account.chain, account.subtree = [account], [account]
        for account in accounts:
            parent = parents.get(account.queue.parent)
            while parent is not None and parent not in account.chain:
                account.chain.append(parent)
                parent.subtree.append(account)
                parent = parents.get(parent.queue.parent)
        for account in accounts:
            queues = [each.queue for each in account.chain]
            account.limited = not account.defined or any(
                q.capability or q.windows or not q.open for q in queues
            )
            account.fair_key = None
        self.any_deserved = any(account.queue.deserved for account in accounts)

    # Fair share

    @property
    def capacity(self) -> dict[str, int]:
        if self._capacity_epoch != self._cluster.epoch:
            self._capacity_epoch = self._cluster.epoch
            self._capacity = {}
            for node in self._cluster.nodes:
                for resource, amount in node.allocatable.items():
                    if amount:
                        self._capacity[resource] = self._capacity.get(resource, 0) + amount
        return self._capacity

    def forget_shares(self) -> None:
        """The nodes may have changed, and shares with them, though no time has passed."""
        for account in self.by_name.values():
            account.fair_key = None

    def share(self, accounts: list[Account], now: float, ahead_seconds: float = 0) -> float:
        """The largest part of any one resource that these queues use together, as a decayed mean."""
        usage = accounts[0].usage(now, ahead_seconds)
        for account in accounts[1:]:
            for resource, mean in account.usage(now, ahead_seconds).items():
                usage[resource] = usage.get(resource, 0) + mean
        capacity, share = self.capacity, 0.0
        for resource, mean in usage.items():
            if resource in capacity and mean > share * capacity[resource]:
                share = mean / capacity[resource]
        return share

    def fair_key(self, account: Account, now: float) -> tuple[float, ...]:
        """Share over weight at each level from the top, so that siblings compete within their parent."""
        if account.fair_key is not None and account.fair_key[0] == now:
            return account.fair_key[1]
        key = []
        for each in account.chain[::-1]:
            key.append(self.share(each.subtree, now, AHEAD_SECONDS) / each.queue.weight)
        if len(account.subtree) > 1:  # A parent's own groups compete as one more child.
            key.append(self.share([account], now, AHEAD_SECONDS))
        while key and not key[-1]:  # Unused queues tie, however deep they are.
            key.pop()
        account.fair_key = now, tuple(key)
        return account.fair_key[1]

    # Admitting

    def block(self, account: Account, now: float) -> Block | None:
        if not _exists(account):
            return Block(Reason.NO_QUEUE, account.name)
        for each in account.chain:
            if not each.queue.open:
                return Block(Reason.CLOSED, each.name)
            if each.queue.windows:
                is_open, until = self._window(each, now)
                if not is_open:
                    return Block(Reason.WINDOW, each.name, until)
        return None

    def _window(self, account: Account, now: float) -> tuple[bool, float]:
        state = self._windows.get(account)
        if state is None or state[1] <= now:
            # The millisecond keeps rounding from putting a wake-up just before the opening it was for.
            is_open, until = window_state(account.queue.windows, self.start_timestamp + now + 1e-3)
            state = self._windows[account] = is_open, until - self.start_timestamp
        return state


def _exists(account: Account) -> bool:
    return account.defined or account.name == keys.DEFAULT_QUEUE
