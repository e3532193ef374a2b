"""The figures that set a replay beside its recording."""

import pytest

from tests.builders import node_manifest
from tests.cli.run import wattif
from tests.sim.recordings.tape import Tape
from wattif.api import keys

IN_A, IN_B = ({"labels": {keys.QUEUE: name}} for name in "ab")


def metered(name, watts):
    return node_manifest(name, annotations={keys.CPU_WATTS: watts})


@pytest.fixture
def tape(tmp_path):
    """The replay puts each pod on the first node, at once."""
    tape = Tape(tmp_path)
    tape.put(None, metered("a", "100,500"))
    tape.put(None, metered("b", "200,1000"))
    tape.pod("on-time", 0, "a", bound=0.5, ended=10, **IN_A)
    tape.pod("elsewhere", 20, "b", ended=30, **IN_A)
    tape.pod("late", 40, "a", bound=48, ended=58, how="evicted", **IN_B)
    return tape


def joules(energy):
    return [round(energy[side] * 3.6e6) for side in ("recorded", "replayed")]


def test_starts_waits_and_evictions(tape):
    recording = tape.replay()[0]["recording"]
    assert recording["starts"] == {
        "within_1s": 2,
        "within_1s_rate": 0.666667,
        "same_node_within_1s": 1,
        "same_node_within_1s_rate": 0.333333,
        "median_error_seconds": 0.5,
        "max_error_seconds": 8,
    }
    assert recording["mean_wait_seconds"] == {
        "a": {"pods": 2, "recorded": 0.25, "replayed": 0},
        "b": {"pods": 1, "recorded": 8, "replayed": 0},
    }
    assert recording["evictions"] == {"recorded": 1, "replayed": 0}


def test_energy_covers_the_recorded_period_on_both_sides(tape):
    summary, _ = tape.replay(seconds=100)
    idle = 300 * 100
    assert joules(summary["recording"]["energy_kwh"]) == [idle + 950 + 2000 + 1000, idle + 3000]
    assert summary["makespan_seconds"] == 50
    assert summary["energy_kwh"] * 3.6e6 == pytest.approx(300 * 50 + 3000)


def test_until_cuts_both_sides(tape):
    tape.pod("unstarted-in-both", 21, "a", bound=90, cpu=64)
    summary, _ = tape.replay("--until", 25)
    recording = summary["recording"]
    assert joules(recording["energy_kwh"]) == [300 * 25 + 950 + 1000, 300 * 25 + 1500]
    assert recording["energy_kwh"]["replayed"] == pytest.approx(summary["energy_kwh"])
    assert (recording["placements"]["compared"], recording["evictions"]["recorded"]) == (2, 0)


def test_the_recorded_side_keeps_the_recorded_nodes(tape):
    tape.put(80, metered("b", "200,1000"), deleted=True)
    other = tape.file("more.json", metered("b", "0,0"), metered("c", "10,10"))
    energy = tape.replay("--cluster", other)[0]["recording"]["energy_kwh"]
    assert joules(energy) == [100 * 100 + 200 * 80 + 3950, 110 * 100 + 3000]


def test_curves_from_a_cluster_file_count_for_both_sides(tmp_path):
    tape = Tape(tmp_path, "a")
    tape.pod("resident", None, "a", ended=10)
    assert tape.replay()[0]["recording"]["energy_kwh"] is None
    summary, _ = tape.replay("--cluster", tape.file("curves.json", metered("a", "100,500")))
    assert joules(summary["recording"]["energy_kwh"]) == [11_000, 11_000]


def test_under_speedup_only_nodes_and_waits_are_compared(tape):
    recording = tape.replay("--speedup", 2)[0]["recording"]
    assert (recording["starts"], recording["evictions"], recording["energy_kwh"]) == (None, None, None)
    assert recording["mean_wait_seconds"]["b"]["recorded"] == 8


def test_the_text_and_the_report_give_them(tape):
    report = tape.folder / "report.html"
    text = wattif("replay", "--workload", tape.write(), "--report", report).out
    lines = [" ".join(line.split()) for line in text.splitlines()]
    assert "As recorded 2 of 3 pods on the same node" in lines
    assert "2 started within 1 s; median difference 0.5 s, worst 8 s" in lines
    assert {"Mean wait, queue b 8 s 0 s", "Evictions 1 0"} <= set(lines)
    page = report.read_text()
    assert "<th>Started within 1 s</th><td></td><td>66.7%</td>" in page
    assert "<th>Energy in 100 s (kWh)</th><td>0.009431</td><td>0.009167</td>" in page
