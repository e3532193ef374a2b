import numpy as np
import pytest

from wattif_extender.scores import WEIGHT_SCALE, exact_scores, standard_scores


def test_scaled_totals_pick_the_node_that_one_process_would():
    random = np.random.default_rng(0)
    for count in (1, 2, 100, 10_000) * 25:
        theirs, ours = random.integers(0, 4, count), random.integers(-3, 3, count)
        totals = WEIGHT_SCALE * theirs + 10 * exact_scores(ours, np.arange(count))
        assert np.flatnonzero(totals == totals.max()).tolist() == [(theirs + ours).argmax()]


def test_past_ten_thousand_nodes_the_name_still_never_outweighs_a_point():
    sums = np.zeros(25_000, np.int64)
    sums[-1] = 1
    assert exact_scores(sums, np.arange(len(sums))).argmax() == len(sums) - 1


@pytest.mark.parametrize(
    ("sums", "expected"),
    [
        ([180, 140, 80], [9, 7, 4]),
        ([0, 0], [0, 0]),
        ([800, 400, 0], [10, 5, 0]),
        ([-200, 0, 200], [0, 5, 10]),
    ],
)
def test_standard_scores(sums, expected):
    assert standard_scores(np.array(sums), 2).tolist() == expected
