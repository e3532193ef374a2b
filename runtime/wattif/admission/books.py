"""The one place where a member takes, holds or gives up room and quota, and where actions are noted."""

from collections import deque

from wattif.admission.accounts import Accounts
from wattif.admission.actions import Actions, Cause, Eviction, Plan
from wattif.admission.classes import Classes
from wattif.admission.group import Group, Hold, Member, total_requests
from wattif.admission.line import Line
from wattif.admission.room import Room
from wattif.admission.tiers import Tiers
from wattif.api.pod import Pod
from wattif.api.resources import add_amounts

EVICTION_SECONDS = 60
"""An eviction that has not begun after this long was refused, and is forgotten."""
REPEAT_SECONDS = 10
"""A PodGroup that was to be made or deleted is asked for again after this long."""


class Books:
    def __init__(self, room: Room, start_timestamp: float) -> None:
        self.room = room
        self.cluster = room.cluster
        self.accounts = Accounts(room.cluster, start_timestamp)
        self.classes = Classes(self.accounts)
        self.line = Line()
        self.actions = Actions()
        self.members: dict[str, Member] = {}
        self.tiers = Tiers(room.cluster, self.members)
        self.groups: dict[int, Group] = {}
        self.dirty: dict[Group, None] = {}
        """Groups whose members changed since their state was last worked out."""
        self.holders: dict[Group, None] = {}
        self.holds_version = 0
        self.short: dict[Group, None] = {}
        """Gangs that are partly admitted."""
        self.active: dict[Group, int] = {}
        """Groups with members that are admitted or bound, each with its priority."""
        self.priorities: dict[int, int] = {}
        """How many of those there are of each priority."""
        self.binds: deque[tuple[float, float]] = deque(maxlen=256)
        """When each of the latest pods to be bound was planned, and bound."""
        self.fixtures: set[str] = set()
        self.evicted: dict[str, float] = {}
        """Pods that were told to go and have not begun to, with when to give up on that."""

    def delete_queue(self, name: str, now: float) -> None:
        """Its account lasts while any pod or group names it, and then until another queue is deleted."""
        self.accounts.delete(name, now)
        in_use = {group.account for group in self.groups.values()}
        in_use.update(member.account for member in self.members.values() if member.account is not None)
        for account in self.accounts.forget_unused(in_use):
            self.line.by_account.pop(account, None)

    def take(self, member: Member, node: str, now: float) -> None:
        pod = member.pod
        if member.held_node:
            self.cluster.release(pod.uid)
            member.held_node = ""
        self.cluster.place(pod, node)
        member.node = node
        if member.account is not None:
            self.tiers.tables.clear()
        else:
            if self.tiers.tables:
                self.tiers.note(member, 1)
            account = member.account = member.group.account
            account.use(pod.shape.requests, 1, now)
            if account.queue.penalty is not None and account.queue.penalty.per_resource_hour:
                self.classes.repriced(account)

    def give_up(self, member: Member, now: float) -> None:
        account, pod = member.account, member.pod
        if member.held_node:
            self.cluster.release(pod.uid)
            member.held_node = ""
        if account is not None:
            member.account = None
            self.cluster.remove(pod.uid)
            if self.tiers.tables:
                self.tiers.note(member, -1)
            account.use(pod.shape.requests, -1, now)
            if account.queue.penalty is not None and account.queue.penalty.per_resource_hour:
                self.classes.repriced(account)

    def admit(self, member: Member, node: str, now: float) -> None:
        member.move(member.group.planned)
        member.planned_at, member.ungated, member.refusal = now, True, ""
        self.take(member, node, now)
        self.actions.plans.pop(member.pod.uid, None)
        self.actions.plans[member.pod.uid] = Plan(member.pod, node, True, True)

    def withdraw(self, member: Member, now: float) -> None:
        """Takes back the admission of a pod that isn't bound."""
        self.give_up(member, now)
        member.move(member.group.waiting)
        member.group.in_order = False
        self.dirty[member.group] = None
        self.note_waiting(member)

    def note_waiting(self, member: Member) -> None:
        self.actions.plans[member.pod.uid] = Plan(member.pod, member.held_node, False, member.ungated)

    def hold(self, group: Group, hold: Hold, nodes: list[str]) -> None:
        for member, node in zip(hold.members, nodes, strict=True):
            if member.held_node != node:
                member.held_node = node
                self.cluster.hold(member.pod, node)
                self.note_waiting(member)
        group.hold = hold
        self.holders[group] = None
        self.holds_version += 1

    def claim(self, group: Group, nodes: list[str], now: float) -> None:
        """Keeps the room that victims are leaving, and the quota to use it, for the group's batch."""
        claim = total_requests(group.batch)
        add_amounts(group.account.claimed, claim)
        self.hold(group, Hold(group.batch, now, claim), nodes)

    def drop_hold(self, group: Group) -> None:
        hold, group.hold = group.hold, None
        if hold is None:
            return
        del self.holders[group]
        self.holds_version += 1
        if hold.claim:
            add_amounts(group.account.claimed, hold.claim, -1)
        for member in hold.members:
            self.unhold(member)

    def unhold(self, member: Member) -> None:
        if member.held_node:
            self.cluster.release(member.pod.uid)
            member.held_node = ""
            self.note_waiting(member)

    def drop_kept(self, group: Group) -> None:
        """Ends what a gang kept for its lost members."""
        for pod, _ in group.lost:
            self.cluster.release(pod.uid)
        if group.kept_quota:
            add_amounts(group.account.claimed, group.kept_quota, -1)
        group.lost, group.kept_quota = (), None

    def evict_group(self, group: Group, cause: Cause, message: str, now: float) -> None:
        for member in list(group.planned.values()):
            self.withdraw(member, now)
        bound = list(group.bound.values())
        for member in bound:
            member.move(group.leaving)
        if bound:
            self.evict([member.pod for member in bound], cause, message, now)
        group.last_failure = message
        self.dirty[group] = None

    def evict(self, pods: list[Pod], cause: Cause, message: str, now: float) -> None:
        self.actions.evictions.append(Eviction(pods, cause, message))
        for pod in pods:
            self.evicted[pod.uid] = now + EVICTION_SECONDS

    def is_leaving(self, pod: Pod) -> bool:
        return pod.terminating or pod.uid in self.evicted
