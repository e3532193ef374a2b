"""Mends plans whose node has gone, or whose room another pod has taken before the bind."""

from wattif.admission.books import Books
from wattif.admission.group import Member
from wattif.admission.order import Order
from wattif.errors import PluginError


def mend_plans(books: Books, order: Order, nodes: set[str], now: float) -> None:
    """Moves each spoiled member on `nodes`. If there is nowhere, its gang holds nothing and waits again."""
    groups = [group for group in books.active if group.planned]
    for group in reversed(groups):  # The last to be admitted gives way first.
        for member in list(group.planned.values()):
            try:
                if member.state is group.planned and _spoiled(books, member, nodes):
                    _move(books, member, now)
            except PluginError as error:
                order.after_error(error, now)  # A plan that can't be checked stands until its timeout.


def _move(books: Books, member: Member, now: float) -> None:
    group, planned_at, node = member.group, member.planned_at, None
    books.withdraw(member, now)
    try:
        node = books.room.framework(member.pod).select(member.pod)
    finally:  # A gang gives way whole, though a plugin raises.
        if node:
            books.admit(member, node, now)
            member.planned_at = planned_at
        elif not group.bound and group.missing > 0:
            for other in list(group.planned.values()):
                books.withdraw(other, now)


def _spoiled(books: Books, member: Member, nodes: set[str]) -> bool:
    cluster, room = books.cluster, books.room
    node = cluster.node_of(member.pod.uid)
    if node not in nodes:
        return False
    row = cluster.rows.get(node)
    if row is None:
        return True
    with cluster.trial():
        cluster.remove(member.pod.uid)
        for uid in [uid for uid, (_, held) in cluster.holds.items() if held == node]:
            cluster.release(uid)  # It may be a backfill.
        return not room.framework(member.pod).passes(member.pod, row)
