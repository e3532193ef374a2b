"""The unit that trace readers yield and the simulator runs."""

from msgspec import Struct

from wattif.model.pod import PodShape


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
