import msgspec
import pytest

from wattif_recorder.sequencer import Sequencer
from wattif_recorder.timestamps import timestamp_of
from wattif_sim.recordings.format import Bound, Ended, Put, Terminating


def times(lines):
    return [(line.uid, line.at, line.late) for line in lines]


def test_lines_follow_resource_versions_and_never_share_a_time():
    sequencer = Sequencer()
    sequencer.add(Terminating("second"), 8, heard=1.0)
    sequencer.add(Terminating("first"), 7, heard=1.15)
    sequencer.add(Terminating("third"), 9, heard=1.2)
    assert sequencer.release(1.1) == []
    assert times(sequencer.release(1.25)) == [("first", 1.0, False), ("second", 1.000001, False)]
    assert times(sequencer.release()) == [("third", 1.2, False)]


def test_old_news_is_dated_by_the_cluster_but_never_before_the_interruption():
    sequencer = Sequencer()
    sequencer.add(Terminating("before"), 1, heard=10)
    sequencer.release()
    sequencer.note_interruption(12)
    sequencer.note_interruption(20)
    assert (sequencer.may_be_late(30), sequencer.may_be_late(60)) == (True, False)
    for version, (name, stamped) in enumerate([("skewed", 2), ("a", 14), ("b", 14), ("fresh", 29.5)], 2):
        sequencer.add(Terminating(name), version, heard=30, stamped=stamped)
    assert times(sequencer.release()) == [
        ("skewed", 10.000001, True),
        ("a", 15.000002, True),
        ("b", 15.000003, True),
        ("fresh", 30, False),
    ]


@pytest.mark.parametrize(
    ("line", "is_new", "second"),
    [
        (Put("Pod", msgspec.Raw()), True, 1),
        (Put("Pod", msgspec.Raw()), False, None),
        (Bound("u", "n"), False, 2),
        (Bound("u", "n", pinned=True), True, 1),
        (Ended("u", "succeeded"), False, 4),
    ],
)
def test_a_pod_dates_its_own_steps(line, is_new, second):
    at = "1970-01-01T00:00:0{}Z".format
    status = {
        "conditions": [
            {"type": "Ready", "lastTransitionTime": at(9)},
            {"type": "PodScheduled", "lastTransitionTime": at(2)},
        ],
        "containerStatuses": [{"state": {"terminated": {"finishedAt": at(end)}}} for end in (4, 3)],
    }
    raw = msgspec.json.encode({"metadata": {"creationTimestamp": at(1)}, "status": status})
    assert timestamp_of(line, msgspec.Raw(raw), is_new) == second
