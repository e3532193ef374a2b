import pytest

from benchmarks.energy import POLICIES, independent_bound_kwh
from tests.cli.run import wattif
from tests.shared import shared


@pytest.mark.parametrize("name", ["philly-mixed", "philly-mixed-autoscaled"])
def test_the_bound_on_philly_equals_an_independent_sum(name, tmp_path):
    fleet = shared(f"scenarios/{name}.yaml")
    files = "--cluster", fleet, "--workload", shared("data/philly/philly.csv"), "--out", tmp_path
    summary = wattif(
        "replay", *files, "--config", POLICIES["MarginalPower"], "--max-pods", 1000, "-o", "json"
    ).json()
    bound = independent_bound_kwh(fleet, tmp_path / "pods.csv")
    assert summary["energy_lower_bound_kwh"] == pytest.approx(bound)
    assert summary["energy_lower_bound_kwh"] <= summary["energy_kwh"] + 1e-6
