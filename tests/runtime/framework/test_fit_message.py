import pytest

from wattif import Refusal
from wattif.framework.fit_message import fit_message
from wattif.framework.interface import PodRejected


@pytest.mark.parametrize(
    ("reasons", "nodes", "message"),
    [
        ([], 0, "no nodes available to schedule pods"),
        ([("y", "x")] * 2 + [("x",)] * 8, 10, "0/10 nodes are available: 10 x, 2 y."),
    ],
)
def test_counts_are_sorted_as_text(reasons, nodes, message):
    assert fit_message(map(Refusal, reasons), nodes) == message


def test_a_reason_that_is_about_the_pod_has_no_count():
    refusals = [PodRejected(("pod affinity terms conflict",))] * 3
    assert fit_message(refusals, 3) == "0/3 nodes are available: pod affinity terms conflict."
