"""What a seed decides: each fault's kind and moment, and the gangs around it."""

import random
from dataclasses import dataclass

from tests.live.faults.cluster import API_SERVER, CONTAINERS, WATCHES
from tests.live.faults.invariants import missing_classes
from tests.live.faults.stream import QUEUES, Submission
from tests.live.faults.view import is_bound
from wattif.api import keys

KINDS = (*CONTAINERS, API_SERVER, WATCHES)
_WEIGHTS = (7, 4, 3, 2, 4)


def is_admitted(pod):
    return keys.ADMITTED in pod["metadata"].get("annotations", {})


# A time picked blindly would almost never fall in the few milliseconds for which these last.
MOMENTS = {
    "as pods are created": lambda pods, view: bool(pods),
    "as a gang is admitted": lambda pods, view: any(map(is_admitted, pods)),
    "as a gang is bound": lambda pods, view: any(map(is_bound, pods)),
    "as a class is recreated": lambda pods, view: any(missing_classes(view)),
    "as a gang ends": lambda pods, view: any(pod["status"]["phase"] == "Succeeded" for pod in pods),
}


@dataclass(frozen=True)
class Fault:
    kind: str
    moment: str
    delay_seconds: float
    """After the moment."""
    outage_seconds: float
    """The least time for which the API server stays dead, or watches stay cut."""
    before: list[Submission]
    during: list[Submission]


def schedule(seed, count):
    """Every kind comes once before any comes again."""
    rng = random.Random(seed)
    kinds = rng.sample(KINDS, len(KINDS)) + rng.choices(KINDS, _WEIGHTS, k=max(0, count - len(KINDS)))
    for number, kind in enumerate(kinds[:count]):
        gangs = [
            Submission(f"gang-{number}-{index}", rng.choice(QUEUES), rng.randint(2, 4), rng.random() < 0.7)
            for index in range(4)
        ]
        delay = rng.choice((0, 0, rng.uniform(0, 0.3)))
        yield Fault(kind, rng.choice(list(MOMENTS)), delay, rng.uniform(0, 0.6), gangs[:3], gangs[3:])
