"""A quick seeded set. `python -m benchmarks.differential` runs the same comparison at length."""

import pytest

from tests.live.differential.cases import Bench, Tally
from tests.live.differential.generator import SCORERS

SEEDS = range(12)
DECISIONS = 35


@pytest.fixture(scope="module")
def tally(rig):
    bench, tally = Bench(rig), Tally()
    for seed in SEEDS:
        bench.run(seed, DECISIONS, tally)
    return tally


def test_decisions_are_those_of_the_real_kube_scheduler(tally):
    assert tally.counts["decisions"] == len(SEEDS) * DECISIONS
    assert tally.differences == []


def test_the_set_exercises_every_plugin_and_outcome(tally):
    outcomes = ["placed", "refused", "preempted", "pods with a nominated node"]
    reasons = ["Insufficient", "unschedulable", "taint", "node affinity", "ports", "spread", "anti-affinity"]
    assert [word for word in (*SCORERS, *outcomes, *reasons) if word not in " ".join(+tally.counts)] == []
