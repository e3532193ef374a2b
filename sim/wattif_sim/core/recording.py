"""What a replay knows of a recording, beyond the nodes, objects and jobs that any input gives."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec import Struct

from wattif.api.pod import PodShape
from wattif.cache.cluster import Keyed
from wattif.energy.power import Power
from wattif_sim.core.job import Job
from wattif_sim.recordings.format import Ending

MAX_LAG_SECONDS = 2.0
"""A real control plane takes a moment to bind a pod, and the replay takes none. A pod that starts on its
recorded node up to this much early still ends when it really did, so later pods meet the same cluster."""


class Life(Struct, gc=False):
    """What really became of one pod. Times are the recording's, and infinite for what never happened."""

    uid: str
    arrived: float
    """When it was created or, if others gated it, when they let it go."""
    bound: float = math.inf
    node: str = ""
    pinned: bool = False
    reshaped: tuple[tuple[float, PodShape], ...] = ()
    """New labels and requests, after it was bound."""
    terminating: float = math.inf
    ended: float = math.inf
    how: Ending | None = None
    millicores: int = 0
    gpus: int = 0


class RecordedJob(Job, kw_only=True, gc=False):
    """A recorded pod. `playback` ends its runs as recorded, and `duration` is only an upper limit."""

    life: Life


class ObjectChange(NamedTuple):
    time: float
    item: Keyed
    deleted: bool = False


class PowerChange(NamedTuple):
    """A recorded node appeared or changed or, with no `power`, went."""

    time: float
    node: str
    power: Power | None


class InstalledConfig(NamedTuple):
    document: dict[str, Any] | None
    plugin_files: tuple[str, ...]
    where: str


@dataclass
class Recording:
    start: float
    """The date of the snapshot, in seconds since the epoch."""
    speedup: float
    take_over: bool
    kube_version: str | None = None
    config: InstalledConfig | None = None
    seconds: float = 0
    complete: bool = False
    residents: dict[str, Life] = field(default_factory=dict)
    """The pods that were bound before it began, by UID."""
    lives: list[Life] = field(default_factory=list)
    """Every pod's. With `powers`, it says what the cluster really did, whatever the replay changes."""
    powers: list[PowerChange] = field(default_factory=list)
    groups: set[str] = field(default_factory=set)
    """The key of every PodGroup that exists at any time."""
    changes: Callable[[float], list[ObjectChange]] = lambda _: []
    """In time order, given the date of time 0."""

    def on_clock(self, at: float, origin: float) -> float:
        """A time of the recording on the virtual clock, whose time 0 has the date `origin`."""
        return (self.start - origin + at) / self.speedup
