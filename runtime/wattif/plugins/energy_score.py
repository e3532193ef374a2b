"""EnergyScore: prefers the nodes whose `energy-score` label is highest."""

import math

import numpy as np
from msgspec import Struct

from wattif.api import keys
from wattif.api.pod import Pod
from wattif.cache.nodes import Nodes
from wattif.framework.calls import SCORE_LIMIT
from wattif.framework.interface import Reads, ScorePlugin, Scores


class EnergyScore(ScorePlugin):
    """The score is not normalised, so a multiplier above 1 can take it past 100."""

    reads = Reads.NODE

    class Args(Struct, frozen=True, forbid_unknown_fields=True, rename="camel"):
        weight_multiplier: float = 1.0

        def __post_init__(self) -> None:
            if not math.isfinite(self.weight_multiplier):
                raise ValueError("weightMultiplier must be a finite number")

    def score(self, pod: Pod, nodes: Nodes) -> Scores:
        with np.errstate(over="ignore"):
            scores = nodes.label_number(keys.ENERGY_SCORE) * float(self.args.weight_multiplier)
        return scores.clip(-SCORE_LIMIT, SCORE_LIMIT)
