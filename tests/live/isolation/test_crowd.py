"""A small `benchmarks.isolation`, without its timing."""

import math

import pytest

from tests.large_objects import container, extended
from tests.live.isolation.crowd import SPECS, Crowd, Prober
from tests.live.operator.scene import Scene, is_gated
from wattif.api.limits import MAX_RESOURCES


def spread_over(count):
    return [container(f"c{i}", {f"example.com/r{i}": "1"}) for i in range(count)]


@pytest.mark.parametrize(
    ("spec", "queued"),
    [
        ({"containers": [{"name": "bare", "image": "pause"}]}, False),
        ({"containers": [container("c", extended(MAX_RESOURCES))]}, False),
        ({"containers": [container("c", extended(MAX_RESOURCES + 1))]}, True),
        ({"containers": spread_over(3000)}, True),
        ({"initContainers": spread_over(MAX_RESOURCES + 1)}, True),
        ({"containers": spread_over(MAX_RESOURCES + 1), "schedulerName": "default-scheduler"}, False),
    ],
)
def test_a_plain_pod_of_ours_that_names_very_many_resources_is_queued(sandbox, spec, queued):
    scene = Scene(sandbox)
    assert is_gated(sandbox.api.create(scene.manifest("plain", **spec), dryRun="All")) == queued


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
        pods = {pod["metadata"]["name"]: pod for pod in sandbox.api.list("Pod", crowd.namespace)}
        assert is_gated(pods["wide-plain"])
        assert is_gated(pods["wide-queued"])
        assert "example.com/r" not in sandbox.metrics("operator")
    finally:
        crowd.scene.close()
