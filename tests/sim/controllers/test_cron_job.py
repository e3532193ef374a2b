from datetime import UTC, datetime
from itertools import islice

import pytest

from tests.builders import node_manifest
from tests.sim.worlds import manifest, table, template
from wattif.errors import InputError
from wattif_sim.controllers.schedule import Schedule

A = node_manifest("a")


def cron_job(run_for, schedule="* * * * *", **spec):
    return [
        manifest("CronJob", schedule=schedule, jobTemplate={"spec": {"template": template(run_for)}}, **spec)
    ]


@pytest.mark.parametrize(
    ("run_for", "spec", "spans", "missed"),
    [
        (90, {}, [(60, 150), (120, 210), (180, None), (240, None)], 0),
        (90, {"concurrencyPolicy": "Replace"}, [(60, 120), (120, 180), (180, 240), (240, None)], 0),
        (90, {"concurrencyPolicy": "Forbid"}, [(60, 150), (150, 240), (240, None)], 1),
        (90, {"concurrencyPolicy": "Forbid", "startingDeadlineSeconds": 20}, [(60, 150), (180, None)], 1),
        (90, {"suspend": True}, [], 0),
    ],
)
def test_policies(play, run_for, spec, spans, missed):
    played = play([A], cron_job(run_for, **spec), until=250)
    assert (played.spans, played.controller("CronJob")["jobs"]["missed"]) == (spans, missed)


def test_a_job_that_ends_on_the_minute_is_not_replaced(play):
    assert play([A], cron_job(60, concurrencyPolicy="Replace"), until=250).summary["pods"]["completed"] == 3


def test_the_schedule_follows_the_start_date_and_its_zone(play):
    cluster = [A, manifest("Simulation", start="2024-07-01T00:00:00Z")]
    assert play(cluster, cron_job(5, "0 9 * * *", timeZone="Europe/Berlin"), until=86400).spans == [
        (25200, 25205)
    ]


def test_without_an_end_it_lasts_as_long_as_the_other_work(play):
    played = play([A], cron_job(90), table(("other", 0, 130, 1)))
    assert played.spans == [(0, 130), (60, 150), (120, 210)]
    assert "CronJob x would never end" in played.notes
    assert "--until" in play([A], cron_job(90)).notes


@pytest.mark.parametrize(
    ("written", "zone", "start", "expected"),
    [
        ("@hourly", "", "01-01 00:00", ["01-01 01:00", "01-01 02:00"]),
        ("@every 90m", "", "01-01 00:10", ["01-01 01:40", "01-01 03:10"]),
        ("0 0 ? * mon", "", "01-02 00:00", ["01-08 00:00", "01-15 00:00"]),
        ("0 0 */10 * 3", "", "01-02 00:00", ["01-03 00:00", "01-10 00:00", "01-11 00:00"]),
        ("CRON_TZ=Asia/Tokyo 0 9 * * *", "", "01-01 05:00", ["01-02 00:00"]),
        ("30 2 * * *", "Europe/Berlin", "03-30 00:00", ["03-30 01:30", "04-01 00:30"]),
        (
            "0,30 2 * * *",
            "Europe/Berlin",
            "10-27 00:10",
            ["10-27 00:30", "10-27 01:00", "10-27 01:30", "10-28 01:00"],
        ),
    ],
)
def test_times_in_2024(written, zone, start, expected):
    times = Schedule(written, zone).after(datetime.fromisoformat(f"2024-{start}Z").timestamp())
    assert [
        f"{datetime.fromtimestamp(time, UTC):%m-%d %H:%M}" for time in islice(times, len(expected))
    ] == expected


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"schedule": "61 * * * *"}, "spec.schedule: .*minute"),
        ({"schedule": "0 0 * * * *"}, "five fields"),
        ({"timeZone": "Mars/Olympus"}, "spec.timeZone"),
        ({"concurrencyPolicy": "forbid"}, "concurrencyPolicy"),
    ],
)
def test_bad_cron_jobs(play, spec, message):
    with pytest.raises(InputError, match=message):
        play([A], cron_job(1, **spec))
