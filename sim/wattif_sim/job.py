"""The unit that trace readers yield and the simulator runs."""

import math

from msgspec import Struct

from wattif.model.pod import Pod, PodShape


class Job(Struct, gc=False):
    """`members` pods of one shape, submitted together. Times are seconds on the virtual clock."""

    name: str
    submit: float
    duration: float
    """The true run time, which no policy may see. Infinite for a pod that runs until it is deleted."""
    shape: PodShape
    members: int = 1
    queue: str = ""
    expected_seconds: float | None = None
    max_delay_seconds: float | None = None
    gang: bool = True
    """Whether the members start together, or each as soon as it can."""
    pod: Pod | None = None
    """For a job of one that came from a manifest: the pod itself, with its UID, group, gates and node."""
    delete_at: float = math.inf
    """When its pods are deleted, whether they have started or not."""
    created: float | None = None
    """Its pod's creation timestamp, which orders a queue, where that isn't `submit`."""
