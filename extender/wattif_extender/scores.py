"""Turns the weighted sum of our plugins' scores into the one score that an extender may give each node.

kube-scheduler adds `score x weight x 10` to the node's total, and breaks ties at random. It expects scores
of 0 to 10, which would lose most of our precision, but doesn't enforce that. So the exact range sends the
whole sum with a tie-break by node name, and `render` scales every other weight up to match.
"""

from enum import StrEnum

import numpy as np

from wattif.cache.tables import Ints
from wattif.config import Config
from wattif.framework.interface import MAX_SCORE

RANKS = 10_000
WEIGHT_SCALE = 10 * RANKS
"""What every other score weight is multiplied by, so that a point of theirs equals a point of ours."""


class ScoreRange(StrEnum):
    EXACT = "exact"
    STANDARD = "standard"


def extender_weight(config: Config, score_range: ScoreRange) -> int:
    """The `weight` of the extender's entry. All profiles share it, so the heaviest one sets it."""
    if score_range is ScoreRange.EXACT:
        return 1
    profiles = (profile.out_of_tree() for profile in config.profiles.values())
    return max([1, *(sum(abs(weight) for _, weight in profile.scorers) for profile in profiles)])


def exact_scores(sums: Ints, ranks: Ints) -> Ints:
    """The sums, plus a tie-break that favours the first node by name and is worth less than one point.

    `ranks` are the nodes' positions when sorted by name. Nodes past the first 10,000 share the last rank.
    """
    return RANKS * sums + np.maximum(RANKS - 1 - ranks, 0)


def standard_scores(sums: Ints, weight: int) -> Ints:
    """The sums rounded to 0 to 10. Where any is outside 0 to 100 times `weight`, all shrink to fit."""
    low = min(0, int(sums.min()))
    span = max(MAX_SCORE * weight, int(sums.max())) - low
    return np.floor(10.0 * (sums - low) / span + 0.5).astype(np.int64)
