"""How much CPU or memory a controller's pods use over time, for a HorizontalPodAutoscaler to follow.

No real pod runs in a replay, so the load comes from the annotations in `core.sim_keys`.
"""

import math
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate

from wattif.api.duration import parse_duration
from wattif.api.types.meta import Scalar, text
from wattif.errors import InputError
from wattif.reading.convert import located
from wattif_sim.core import sim_keys


@dataclass(frozen=True)
class Load:
    ends: tuple[float, ...]
    levels: tuple[float, ...]
    shared: bool
    """Whether the pods divide the level among them."""

    def of_each(self, age_seconds: float, pods: int) -> float:
        """What each pod would use, in multiples of its request."""
        level = self.levels[bisect_right(self.ends, age_seconds % self.ends[-1])]
        return level / pods if self.shared else level


def read_load(annotations: Mapping[str, Scalar], resource: str) -> Load | None:
    if (key := sim_keys.LOAD.get(resource, "")) in annotations:
        with located(f"annotation {key}"):
            steps = [_step(step) for step in text(annotations[key]).split(",")]
            ends = tuple(accumulate(seconds for seconds, _ in steps))
            if not ends[-1]:
                raise InputError("the steps last no time")
            return Load(ends, tuple(level for _, level in steps), shared=True)
    if (key := sim_keys.USAGE.get(resource, "")) in annotations:
        with located(f"annotation {key}"):
            return Load((math.inf,), (_level(text(annotations[key])),), shared=False)
    return None


def _step(written: str) -> tuple[float, float]:
    duration, equals, level = written.partition("=")
    if not equals:
        raise InputError(f"{written.strip()!r} is not a step, such as 4m=1.5")
    return parse_duration(duration.strip()), _level(level)


def _level(written: str) -> float:
    try:
        level = float(written)
    except ValueError:
        level = math.nan
    if not 0 <= level < 1e9:
        raise InputError(f"{written.strip()!r} is not a number from 0 up to 1e9")
    return level
