import numpy as np
import pytest

from wattif_sim.results import tally


@pytest.mark.parametrize(("exact_up_to", "tolerance"), [(10_000, 1e-6), (100, 3e-4)])
def test_figures_agree_with_numpy(exact_up_to, tolerance, monkeypatch):
    monkeypatch.setattr(tally, "EXACT_UP_TO", exact_up_to)
    waits = np.random.default_rng(1).exponential(500, 3000) * (np.arange(3000) % 3 > 0)
    counted = tally.Tally()
    for wait in waits:
        counted.add(wait)
    expected = dict(zip(("p50", "p95", "p99"), np.percentile(waits, (50, 95, 99)), strict=True))
    assert counted.summary() == pytest.approx(
        {"mean": waits.mean(), **expected, "max": waits.max()}, rel=tolerance
    )


def test_nothing_gives_zeros():
    assert set(tally.Tally().summary().values()) == {0}
