"""Admission's working record of a group and of its members."""

import math
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Any

from wattif.admission.account import WORKFLOW, Account
from wattif.admission.actions import Reason
from wattif.api import keys
from wattif.api.pod import Pod
from wattif.api.queue import DEFAULT_TIMEOUT_SECONDS, Phase, PodGroup
from wattif.api.resources import PODS, add_amounts

if TYPE_CHECKING:
    from wattif.admission.line import Bucket

_WORKFLOW_LABELS = ("workflows.argoproj.io/workflow", "pipeline/runid")


@dataclass(eq=False, slots=True)
class Member:
    pod: Pod
    group: "Group"
    state: "dict[str, Member]"
    """The one of its group's five tables that it is in."""
    ungated: bool
    account: Account | None = None
    """The queue that it counts against, while it takes room."""
    node: str = ""
    held_node: str = ""
    planned_at: float = 0
    refusal: str = ""
    """What the scheduler last said against it."""
    avoid: tuple[str, ...] = ()
    """Nodes on which it was planned and never bound."""
    succeeded: bool = False

    def move(self, state: "dict[str, Member]") -> None:
        del self.state[self.pod.uid]
        state[self.pod.uid] = self
        self.state = state


@dataclass(eq=False, slots=True)
class Hold:
    """Room that is kept for a waiting group."""

    members: list[Member]
    since: float
    claim: dict[str, int] | None = None
    """The quota kept with it, if it is room that victims are leaving."""
    review_at: float = math.inf

    @property
    def nodes(self) -> set[str]:
        return {member.held_node for member in self.members}


@dataclass(eq=False, slots=True)
class Group:
    namespace: str
    name: str
    serial: int
    account: Account
    lone: bool
    spec: PodGroup | None = None
    min_member: int = 1
    created: float = math.inf
    priority: int = 0
    """Before any penalty."""
    preempts: bool = True

    waiting: dict[str, Member] = field(default_factory=dict)
    planned: dict[str, Member] = field(default_factory=dict)
    """Admitted, and not yet bound."""
    bound: dict[str, Member] = field(default_factory=dict)
    leaving: dict[str, Member] = field(default_factory=dict)
    """Being evicted or deleted. They still take room."""
    ended: dict[str, Member] = field(default_factory=dict)
    in_order: bool = True
    """Whether `waiting` is sorted."""

    phase: Phase = Phase.PENDING
    succeeded: int = 0
    succeeded_deleted: int = 0
    succeeded_before: int = 0
    """The count in the status that was read back."""
    failed: int = 0
    failed_before: int = 0
    run: int = 0
    run_since: float = math.inf
    """When the first pod of this run was created. Older ones that have ended count for nothing."""
    owners: frozenset[str] = frozenset()
    """The controllers of this run's members that took room and have ended."""
    started: float | None = None
    charge_key: str = ""
    charged: bool = False
    finished: float | None = None
    empty_since: float | None = None
    admitted_at: float = -math.inf
    incomplete_since: float | None = None
    rollbacks: int = 0
    retry_at: float | None = None
    last_failure: str = ""
    lost: tuple[tuple[Pod, str], ...] = ()
    """Members that it lost, with their nodes, where room is kept for the replacements."""
    kept_quota: dict[str, int] | None = None

    batch: list[Member] = field(default_factory=list)
    """The members that must be admitted together next. Empty if it is not ready."""
    obstacle: tuple[Reason, str] | None = None
    """Why it is out of the line, though it has waiting members."""
    starves_at: float = math.inf
    expected_seconds: float | None = None
    bucket: "Bucket | None" = None
    entry: tuple[Any, ...] = ()
    hold: Hold | None = None
    due: float = math.inf

    @property
    def title(self) -> str:
        return f"{'pod' if self.lone else 'group'} {self.namespace}/{self.name}"

    @property
    def timeout_seconds(self) -> float:
        return self.spec.timeout_seconds if self.spec else DEFAULT_TIMEOUT_SECONDS

    @property
    def successes(self) -> int:
        return max(self.succeeded, self.succeeded_before)

    @property
    def missing(self) -> int:
        """How many more members it needs admitted to be whole."""
        return self.min_member - len(self.planned) - len(self.bound) - self.successes

    @property
    def held(self) -> list[str]:
        """The UIDs of its pods that hold room."""
        return [member.pod.uid for member in self.hold.members] if self.hold else []

    @property
    def active(self) -> list[Member]:
        return [*self.planned.values(), *self.bound.values()]

    def ready(self, count: int) -> list[Member]:
        """The first waiting members that no one else's gate holds back, up to `count`."""
        if not self.in_order:
            ordered = sorted(self.waiting.items(), key=lambda item: (item[1].pod.created, item[1].pod.name))
            self.waiting.clear()
            self.waiting.update(ordered)
            self.in_order = True
        return list(islice((m for m in self.waiting.values() if m.pod.gates in ((), (keys.GATE,))), count))


def total_requests(members: list[Member]) -> dict[str, int]:
    total = {PODS: len(members)}
    for member in members:
        add_amounts(total, member.pod.shape.requests)
    return total


def charge_key(group: Group, pod: Pod) -> str:
    """What `perRun` is charged to, once: the workflow that the pod is a step of, or else its group."""
    for label in _WORKFLOW_LABELS:
        if name := pod.shape.labels.get(label):
            owned = pod.owner_kind == "Workflow" and pod.owner_uid
            return WORKFLOW + (owned or f"{pod.namespace}/{name}")
    if group.spec is None:
        return pod.uid
    return f"{group.spec.uid}/{group.run}" if group.run else group.spec.uid
