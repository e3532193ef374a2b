"""What admission asks its caller to do, and what it tells about groups and queues."""

import math
from enum import StrEnum

from msgspec import Struct

from wattif.api.pod import Pod
from wattif.api.queue import GroupStatus, Ledger, PodGroup
from wattif.api.resources import Resources


class Plan(Struct, gc=False):
    """The marks that an unbound pod should carry from now on. It replaces any earlier plan."""

    pod: Pod
    node: str
    """Where it holds room. Empty for nowhere."""
    admitted: bool
    ungated: bool
    """Always set when it is admitted, and otherwise to show the pod to a node autoscaler."""


class Cause(StrEnum):
    PREEMPTED = "Preempted"
    RECLAIMED = "Reclaimed"
    BIND_TIMEOUT = "BindTimeout"
    MEMBER_LOST = "MemberLost"


class Eviction(Struct):
    """Bound pods that must go together: a whole gang, or one pod."""

    pods: list[Pod]
    cause: Cause
    message: str


class ClassChange(Struct):
    """A PriorityClass to create again with `value`. Where that is `original`, it is restored."""

    name: str
    value: int
    original: int
    queue: str
    """Empty if no queue penalises the class any more."""


class NewGroup(Struct):
    """A PodGroup to make for pods that state its size."""

    namespace: str
    name: str
    min_member: int
    queue: str


class Actions(Struct):
    plans: dict[str, Plan] = {}
    """By the pod's UID, in the order of admission."""
    evictions: list[Eviction] = []
    charged: list[str] = []
    """Queues that were just charged for a run. Save their ledgers before changing `classes`."""
    classes: list[ClassChange] = []
    new_groups: list[NewGroup] = []
    expired: list[PodGroup] = []
    """PodGroups to delete, by UID."""
    wake_at: float = math.inf
    """When to run the next cycle if no event comes first."""


class Reason(StrEnum):
    NO_GROUP = "PodGroupMissing"
    TOO_FEW = "WaitingForMembers"
    GATED = "OtherSchedulingGate"
    NO_QUEUE = "QueueMissing"
    NAMESPACE = "NamespaceNotAllowed"
    CLOSED = "QueueClosed"
    WINDOW = "OutsideWindow"
    BACKOFF = "BackingOff"
    DELAYED = "Delayed"
    QUOTA = "OverQuota"
    TOO_LARGE = "LargerThanAnyNode"
    NO_ROOM = "NoRoom"
    HOLDING = "HoldingRoom"
    EVICTING = "WaitingForEvictions"
    ADMITTED = "Admitted"
    RUNNING = "Running"
    MEMBER_LOST = "MemberLost"
    COMPLETED = "Completed"
    FAILED = "Failed"


class GroupReport(Struct):
    group: PodGroup | None
    """None for a lone pod, and for pods whose PodGroup is missing."""
    waiting: list[Pod]
    """The members that are not admitted."""
    queue: str
    status: GroupStatus
    reason: Reason
    message: str
    """It names no time from now and no place in line, so it changes only when its cause does."""
    position: int | None
    """Its place among all the groups in line, from 1."""


class QueueReport(Struct):
    """Amounts and counts include the queue's descendants; the ledger is its own."""

    name: str
    allocated: Resources
    share: float
    """Its decayed dominant share of the cluster, from 0 to 1."""
    penalty: float
    priority: int | None
    """The value of its PriorityClass less the penalty, if it has a class."""
    pending: int
    inqueue: int
    running: int
    ledger: Ledger
    problem: str
    """What keeps part of its spec from taking effect, if anything does."""
