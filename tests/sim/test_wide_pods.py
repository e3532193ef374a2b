"""Replays of pods that request resources which no node offers, or none does at first."""

import pytest

from tests.builders import node_manifest
from tests.large_objects import container, extended
from tests.sim.worlds import events, timed_pod
from wattif.api import keys

PLAIN_OR_QUEUED = pytest.mark.parametrize("labels", [{}, {keys.QUEUE: "default"}])


def asking(name, resources, **fields):
    return timed_pod(name, 10, containers=[container("main", extended(resources))], **fields)


@PLAIN_OR_QUEUED
def test_a_wide_pod_never_starts_and_its_reason_stays_short(play, labels):
    played = play(
        [node_manifest("a")], [asking("wide", 12_000, labels=labels), timed_pod("x", 10, labels=labels)]
    )
    assert played.runs == [("x", "a", 0, 10)]
    assert 0 < str(played.summary).count("example.com/r") < 50


@PLAIN_OR_QUEUED
@pytest.mark.parametrize("resources", [1, 100])
def test_a_pod_starts_when_a_node_comes_that_offers_its_resources(play, labels, resources):
    offering = node_manifest("b")
    offering["status"]["allocatable"] |= extended(resources)
    cluster = [node_manifest("a"), events((50, "add", "b", {"template": offering}))]
    assert play(cluster, [asking("x", resources, labels=labels)]).runs == [("x", "b", 50, 60)]
