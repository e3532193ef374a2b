from datetime import UTC, datetime, timedelta

import pytest

from tests.builders import node, pod
from tests.cli.run import wattif
from tests.sim.replays import job, job_of, replay
from wattif.api import keys
from wattif.config import load_config
from wattif.energy.carbon import REGION_LABEL
from wattif_sim.core.scenario import CarbonSettings, NodeEvent, Scenario, Settings
from wattif_sim.replay import Replay
from wattif_sim.results import meter

HOUR = 3600
START = datetime(2020, 1, 1, tzinfo=UTC)


def daily(clean_hour):
    return [100 if hour == clean_hour else 400 for hour in range(24)]


@pytest.fixture
def settings(tmp_path):
    """From hourly values by region, or one list for all. The first is at `first_hour` of the replay."""

    def make(series, forecast="perfect", first_hour=0, **others):
        paths = {}
        for region, values in (series if isinstance(series, dict) else {"": series}).items():
            rows = [
                f"{START + timedelta(hours=hour)},{'' if value is None else value}"
                for hour, value in enumerate(values, first_hour)
            ]
            paths[region] = tmp_path / f"grid-{region}.csv"
            paths[region].write_text("\n".join(["time,intensity", *rows]))
        return Settings(carbon=CarbonSettings(paths, forecast=forecast), **others)

    return make


def machine(name="a", region=None, watts="1000,5000"):
    return node(name, labels={REGION_LABEL: region} if region else {}, annotations={keys.CPU_WATTS: watts})


def patient(delay_hours=24, expected_hours=1, hours=1, submit=0, **fields):
    expected = expected_hours and expected_hours * HOUR
    fields = {
        "queue": "default",
        "expected_seconds": expected,
        "max_delay_seconds": delay_hours * HOUR,
    } | fields
    return job("x", submit, hours * HOUR, **fields)


def start_hour(settings, item, nodes=None):
    return replay(nodes or [machine()], [item], settings=settings)[1][0][2] / HOUR


@pytest.mark.parametrize("log_length", [3, meter.LOG_LENGTH])
def test_carbon_equals_the_sum_by_hand(settings, monkeypatch, log_length):
    monkeypatch.setattr(meter, "LOG_LENGTH", log_length)
    grid = settings({"north": [100, 200, 400], "": [10, 20, 30]})
    jobs = [job("x", HOUR / 2, HOUR, cpu=4), job("y", 2 * HOUR, HOUR, cpu=2)]
    events = [NodeEvent(HOUR, "add", "b", node("b", cpu=1, annotations={keys.CPU_WATTS: "500"}))]
    scenario = Scenario(nodes=[machine("a", "north")], jobs=jobs, settings=grid, node_events=events)
    result = Replay(scenario, load_config(None)).run()
    grams = 3 * 100 + 3 * 200 + 3 * 400 + 0.5 * (20 + 30)
    assert result.summary["carbon_kg"] == pytest.approx(grams / 1000)
    assert sum(result.timeline["carbon_kg"]) == pytest.approx(grams / 1000)
    assert result.timeline["carbon_grams_per_kwh"][0] == pytest.approx(100)
    assert result.summary["carbon"] == {"forecast": "perfect", "covered_share": 1}


def test_without_a_series_there_is_no_figure_and_no_delay():
    summary, runs = replay([machine()], [patient()])
    assert (summary["carbon_kg"], runs[0][2]) == (None, 0)


@pytest.mark.parametrize(
    ("series", "grams", "note"),
    [
        ([100, 300], 100 + 300 + 8 * 200, "covers 20.0% of the run"),
        ([100, 100, 300, *[None] * 5, 100, 100], 4 * 100 + 6 * 300, "covers 70.0% of the run"),
    ],
)
def test_a_series_that_does_not_cover_the_run_is_pointed_out(settings, series, grams, note):
    summary, _ = replay([machine(watts="1000")], [job("x", 0, 10 * HOUR)], settings=settings(series))
    assert summary["carbon_kg"] == pytest.approx(grams / 1000)
    assert note in " ".join(summary["notes"])


def test_a_series_of_another_year_gives_no_figure(settings):
    summary, _ = replay([machine()], [job("x")], settings=settings([100, 200], first_hour=9000))
    assert summary["carbon_kg"] is None
    assert "covers none of the run" in " ".join(summary["notes"])


def test_nodes_without_a_series_are_pointed_out(settings):
    nodes = [machine("a", "north", "1000"), machine("b", "south")]
    summary, _ = replay(nodes, [job("x", 0, HOUR)], settings=settings({"north": [100, 100]}))
    assert summary["carbon_kg"] == pytest.approx(0.1)
    assert "1 of 2 nodes have no carbon series" in " ".join(summary["notes"])


@pytest.mark.parametrize(
    ("item", "hour"),
    [
        (patient(8), 2),
        (patient(8, expected_hours=3), 4),
        (patient(8, expected_hours=1, hours=3), 2),  # The true run time is not looked at.
        (patient(8, expected_hours=1.5), 4),
        (patient(1.5), 1.5),
        (patient(0), 0),
        (patient(8, members=3), 2),
        (patient(8, submit=2 * HOUR), 2),
    ],
)
def test_a_group_starts_in_the_cleanest_window_up_to_its_deadline(settings, item, hour):
    assert start_hour(settings([500, 400, 100, 500, 150, 150, 150, 500, 500, 500]), item) == hour


def test_a_flat_series_delays_nothing(settings):
    assert start_hour(settings([333.3] * 100, first_hour=-50), patient(expected_hours=None)) == 0


def test_by_default_it_goes_by_the_past_and_says_nothing_of_foresight(settings):
    series = 3 * daily(clean_hour=5) + 2 * daily(clean_hour=9)
    for forecast, hour in (("history", 5), ("perfect", 9)):
        summary, runs = replay([machine()], [patient(12)], settings=settings(series, forecast, -72))
        assert runs[0][2] == hour * HOUR
        assert ("perfect foresight" in " ".join(summary["notes"])) == (forecast == "perfect")


@pytest.mark.parametrize(
    ("series", "first_hour", "hour"),
    [
        (3 * daily(9), -76, 0),  # Stale from the start.
        (3 * daily(9), 1, 0),  # Yet to begin.
        (3 * daily(9), -3, 0),  # Too short a past to show a pattern.
        (3 * daily(9) + [400, 400], -72, 4),  # It goes stale during the wait.
    ],
)
def test_missing_or_stale_data_means_no_delay(settings, series, first_hour, hour):
    assert start_hour(settings(series, "history", first_hour), patient()) == hour


def test_a_plain_pod_is_not_delayed_as_it_would_not_be_live(settings):
    summary, runs = replay([machine()], [patient(queue="")], settings=settings(daily(5)))
    assert runs[0][2] == 0
    assert "max-delay but no queue" in " ".join(summary["notes"])
    assert start_hour(settings(daily(5), queue_all=True), patient(queue="")) == 5


@pytest.mark.parametrize(("region", "hour"), [("north", 3), ("south", 7), (None, 7), ("west", 0)])
def test_a_group_goes_by_the_regions_that_it_may_run_in(settings, region, hour):
    nodes = [machine(*each) for each in (("a", "north"), ("b", "south"), ("c", "south"), ("d", "west"))]
    item = pod(
        "x",
        labels={keys.QUEUE: "default"},
        annotations={keys.MAX_DELAY: "12h", keys.EXPECTED_DURATION: "1h"},
        nodeSelector={REGION_LABEL: region} if region else {},
    )
    assert start_hour(settings({"north": daily(3), "south": daily(7)}), job_of(item), nodes) == hour


def test_a_delayed_group_keeps_no_one_else_waiting(settings):
    jobs = [patient(cpu=4), job("y", HOUR, HOUR, cpu=4, queue="default")]
    runs = replay([machine()], jobs, settings=settings(daily(5)))[1]
    assert [(name, start / HOUR) for name, _, start, _ in runs] == [("y", 1), ("x", 5)]


def test_the_command_reads_the_series_beside_the_simulation(tmp_path):
    (tmp_path / "grid.csv").write_text("Time;gCO2e/kWh\n01.01.2020 00:00;400,0\n01.01.2020 01:00;100,5\n")
    (tmp_path / "jobs.csv").write_text("name,submit,duration,cpu,memory,queue\nx,0,3600,1,1Gi,team\n")
    (tmp_path / "cluster.yaml").write_text(
        "{apiVersion: sim.wattif.dev/v1alpha1, kind: Simulation,"
        " spec: {carbon: {series: grid.csv, forecast: perfect}}}\n---\n"
        "{apiVersion: v1, kind: Node, metadata: {name: a, annotations: {wattif.dev/cpu-watts: '0,1000'}},"
        " status: {allocatable: {cpu: 1, memory: 1Gi, pods: 1}}}"
    )
    files = ("--cluster", tmp_path / "cluster.yaml", "--workload", tmp_path / "jobs.csv")
    assert "0.1005 kg CO2e" in wattif("replay", *files, "--max-delay", "1h").out
    (tmp_path / "cluster.yaml").write_text((tmp_path / "cluster.yaml").read_text().split("---\n")[1])
    assert "without a carbon series" in wattif("replay", *files, "--max-delay", "1h").out
