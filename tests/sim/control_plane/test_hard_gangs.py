"""Replays of gangs that are tied by affinity, and of one that waits for good."""

import csv

import pytest

from tests.builders import node
from tests.shared import shared
from tests.sim.replays import job, replay
from wattif_sim import Simulation


@pytest.mark.parametrize(
    ("case", "files", "nodes", "later"),
    [
        ("one-zone", ["workload", "later"], ["b1", "b2"], 3),
        ("one-rack", ["workload"], ["b"] * 4, 0),
        ("workers-follow-leader", ["workload", "later"], ["n1"] * 3, 1),
    ],
)
def test_the_gang_starts_at_once_and_keeps_no_one_waiting(tmp_path, case, files, nodes, later):
    folder = shared(f"cases/admission/{case}")
    Simulation(folder / "cluster.yaml", [folder / f"{name}.yaml" for name in files], out=tmp_path).run()
    with (tmp_path / "pods.csv").open(newline="") as file:
        runs = sorted((float(row["start"]), row["node"].partition("-")[0]) for row in csv.DictReader(file))
    assert runs[: len(nodes)] == [(0, name) for name in nodes]
    assert [start for start, _ in runs[len(nodes) :]] == [7200] * later


def test_a_replay_ends_when_only_reviews_of_held_room_are_left(monkeypatch):
    monkeypatch.setattr("wattif.admission.reservation.forecast.PERMANENT_SECONDS", float("inf"))
    jobs = [job("endless", duration=float("inf"), cpu=3), job("large", submit=1, cpu=4, queue="q")]
    summary, _ = replay([node("a")], jobs)
    (waiting,) = summary["never_ran"]
    assert waiting["examples"] == ["large"]
    assert waiting["reason"] == "room is held for it on a; it fits on no node: Insufficient cpu"
