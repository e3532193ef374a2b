"""A small `benchmarks.isolation`, without its timing."""

import math

from tests.live.isolation.crowd import SPECS, Crowd, Prober


def test_a_neighbours_pods_are_bound_behind_a_backlog_and_beside_wide_pods(sandbox):
    crowd = Crowd(sandbox, nodes=4)
    try:
        with Prober(crowd) as prober:
            crowd.add_backlog(100)
            crowd.add_wide_pods(12_000)
            for spec in SPECS.values():
                crowd.set_spec(spec)
                crowd.time_small_pod(ending=True)
        assert len(crowd.scene.placement()) == 1 + len(SPECS)
        assert math.inf not in prober.longest.values()
        assert not any(crowd.troubles().values())
        assert "example.com/r" not in sandbox.metrics("operator")
    finally:
        crowd.scene.close()
