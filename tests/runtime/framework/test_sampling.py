import numpy as np
import pytest

from wattif.framework.sampling import Sampler, nodes_to_find


@pytest.mark.parametrize(
    ("nodes", "percentage", "wanted"),
    [(99, 10, 99), (500, 10, 100), (2000, 10, 200), (1000, 0, 420), (10_000, 0, 500)],
)
def test_how_many_feasible_nodes_are_sought(nodes, percentage, wanted):
    assert nodes_to_find(nodes, percentage) == wanted


def test_each_sample_starts_where_the_last_one_ended():
    sampler, even = Sampler(), np.arange(500) % 2 == 0
    samples = [np.flatnonzero(sampler.take(even, 10)).tolist() for _ in range(3)]
    assert samples == [[*range(0, 200, 2)], [*range(200, 400, 2)], [*range(0, 100, 2), *range(400, 500, 2)]]
