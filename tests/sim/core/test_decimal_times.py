"""Times that are equal as decimals are one instant, whatever their floats sum to."""

import math

import numpy as np
import pytest

from tests.builders import node
from tests.sim.replays import job, replay
from wattif_sim.core.clock import without_float_error
from wattif_sim.core.scenario import Autoscale, AutoscalerSettings, Delays, NodeEvent, NodeGroup, Settings
from wattif_sim.inputs import WorkloadOptions
from wattif_sim.inputs.reshaping import reshaped


def test_room_is_freed_before_a_pod_arrives():
    _, runs = replay([node("a"), node("b")], [job("x", 0.1, 0.2, 4), job("y", 0.3, 1, 4)])
    assert runs == [("x", "a", 0.1, 0.3), ("y", "a", 0.3, 1.3)]


def test_a_pod_completes_before_its_node_fails():
    summary, _ = replay([node("a")], [job("x", 0.1, 0.2)], node_events=[NodeEvent(0.3, "fail", "a")])
    assert (summary["pods"]["completed"], summary["node_failure_losses"]) == (1, 0)


def test_a_delayed_pod_is_in_time_for_its_cycle():
    settings = Settings(delays=Delays(storage_to_scheduler=0.2), scheduling_period_seconds=0.1)
    assert replay([node("a")], [job("x", 0.1, 1)], settings=settings)[1] == [("x", "a", 0.3, 1.3)]


def test_a_scan_sees_the_pod_that_arrives_with_it():
    groups = [NodeGroup("g", 0, node("template"), Autoscale(0, 2))]
    settings = Settings(autoscaler=AutoscalerSettings(scan_seconds=0.7))
    _, runs = replay([], [job("x", 2, 9, 4), job("y", 2.1, 9, 4)], node_groups=groups, settings=settings)
    assert [start for _, _, start, _ in runs] == [2.1, 2.1]


def test_a_speedup_leaves_decimals():
    (faster,) = reshaped(iter([job("x", 0.3)]), WorkloadOptions(speedup=3), {})
    assert faster.submit == 0.1


@pytest.mark.parametrize("time", [0, 1 / 3, 1e-9, 5 + 1e-9, 1e6 + math.pi, 1e10])
def test_other_times_stay_as_they_are(time):
    assert without_float_error(time) == without_float_error(np.array([time]))[0] == time
