"""Spaces out the tries of a gang that is dear to try, so that it takes only a small part of admission's time.

Most gangs that don't fit are ruled out by arithmetic, and are tried again whenever room comes free. One that
fails only after thousands of the placer's steps rests first, for a time in proportion to those steps.
"""

from wattif.admission.workload.pod_sets import Gang

FREE_STEPS = 1000
"""A failure that takes no more than this is followed by no rest."""
SECONDS_PER_STEP = 0.005
MAX_SECONDS = 300


def note_failure(gang: Gang, steps: int, now: float) -> None:
    if steps > FREE_STEPS:
        gang.rests_until = now + min(MAX_SECONDS, steps * SECONDS_PER_STEP)
