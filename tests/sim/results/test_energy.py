import math
import random
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from tests.builders import node, pod
from tests.sim.replays import job, replay
from wattif import InputError
from wattif.api import keys
from wattif.config import load_config
from wattif.energy.power import power_of
from wattif_sim.core.scenario import Autoscale, NodeEvent, NodeGroup, Scenario, Settings
from wattif_sim.replay import Replay
from wattif_sim.results import meter

HOUR = 3600


def curved(name, host, card=None, **size):
    return node(name, annotations={keys.CPU_WATTS: host} | ({keys.GPU_WATTS: card} if card else {}), **size)


def node_watts(node, millicores, cards):
    power = power_of(node)
    host = np.interp(millicores, np.linspace(0, power.millicores, len(power.host_watts)), power.host_watts)
    return host + cards * power.card_busy_watts + (power.cards - cards) * power.card_idle_watts


def test_energy_equals_the_sum_by_hand():
    nodes = [curved("a", "100,300", "10,110", cpu=4, gpu=2)]
    jobs = [
        job("x", HOUR, 2 * HOUR, cpu=1, gpu=1, queue="red"),
        job("y", 2 * HOUR, 2 * HOUR, cpu=2, queue="blue"),
    ]
    summary, _ = replay(nodes, jobs, settings=Settings(price_per_kwh=0.5))
    hours = [120, 120 + 50 + 100, 120 + 150 + 100, 120 + 100]
    assert summary["energy_kwh"] == pytest.approx(sum(hours) / 1000)
    assert summary["peak_watts"] == max(hours)
    assert summary["cost"] == pytest.approx(sum(hours) / 2000)
    assert summary["idle_energy_kwh"] == pytest.approx(0.48)
    by_queue = {name: summary["queues"][name]["energy_kwh"] for name in ("red", "blue")}
    assert by_queue == pytest.approx({"red": 0.3, "blue": 0.2})
    assert summary["utilization"]["gpu"] == 0.25


def test_watts_are_linear_between_the_points_of_a_curve():
    points = ",".join(str(100 + index**2) for index in range(11))
    summary, _ = replay([curved("a", points, cpu=4)], [job("x", 0, HOUR, cpu=1)])
    assert summary["energy_kwh"] == pytest.approx((104 + 109) / 2 / 1000)


def test_energy_is_unknown_without_curves_and_partial_with_some():
    assert replay([node("a")], [job("x")])[0]["energy_kwh"] is None
    summary, _ = replay([node("a"), curved("b", "100")], [job("x", 0, HOUR)])
    assert summary["energy_kwh"] == pytest.approx(0.1)
    assert any("1 of 2 nodes have no power curves" in note for note in summary["notes"])


def test_cards_without_a_curve_are_pointed_out():
    summary, _ = replay([curved("a", "100", gpu=2), curved("b", "100")], [job("x")])
    assert any("1 of 2 nodes lack the curve" in note for note in summary["notes"])


def test_a_resident_pod_draws_power_until_the_last_pod_ends():
    resident = pod("resident", cpu=2, nodeName="a")
    summary, _ = replay([curved("a", "0,400", cpu=4)], [job("x", HOUR, HOUR)], resident_pods=[resident])
    assert summary["energy_kwh"] == pytest.approx(0.2 + 0.3)


def test_a_node_draws_power_while_it_is_there():
    events = [
        NodeEvent(HOUR, "add", "b", curved("b", "1000", cpu=1)),
        NodeEvent(2 * HOUR, "update", "b", curved("b", "2000", cpu=1)),
        NodeEvent(3 * HOUR, "remove", "b"),
        NodeEvent(9 * HOUR, "remove", "a"),
    ]
    summary, _ = replay([curved("a", "100")], [job("x", 0, 4 * HOUR)], node_events=events)
    assert summary["energy_kwh"] == pytest.approx(0.4 + 1 + 2)
    assert summary["energy_lower_bound_kwh"] == pytest.approx(summary["energy_kwh"])


def test_the_bound_puts_the_running_cards_on_the_cheapest():
    groups = [
        NodeGroup(name, 1, curved(name, "80,80", card, gpu=2))
        for name, card in (("dear", "10,310"), ("cheap", "10,110"))
    ]
    jobs = [job(name, 0, HOUR, gpu=1) for name in "xyz"]
    summary, _ = replay([], jobs, node_groups=groups)
    assert summary["energy_lower_bound_kwh"] == pytest.approx((200 + 2 * 100 + 300) / 1000)
    assert sum(summary["energy_kwh_by_node_group"].values()) == pytest.approx(summary["energy_kwh"])
    removable = [replace(group, autoscale=Autoscale(0, 1)) for group in groups]
    summary, _ = replay([], jobs, node_groups=removable)
    assert summary["energy_lower_bound_kwh"] == pytest.approx((2 * (40 + 110) + 40 + 310) / 1000)


def random_scenario(rng, autoscaled):
    def curve(points):
        return ",".join(str(rng.randrange(400)) for _ in range(points))

    groups = [
        NodeGroup(
            f"g{index}",
            rng.randint(1, 2),
            curved(
                "t",
                curve(rng.choice([1, 2, 3, 11])),
                curve(2),
                cpu=rng.choice([4, 8]),
                gpu=rng.choice([0, 4]),
            ),
            Autoscale(0, 3, 30) if autoscaled and index else None,
        )
        for index in range(3)
    ]
    jobs = [
        job(
            f"j{index}",
            rng.uniform(0, 9000),
            rng.uniform(1, 2000),
            rng.choice([0, 0.5, 3]),
            rng.choice([0, 0, 2]),
        )
        for index in range(40)
    ]
    return Scenario(node_groups=groups, jobs=sorted(jobs, key=lambda item: item.submit))


@pytest.mark.parametrize("seed", range(60))
def test_no_run_falls_below_its_bound_whatever_the_curves(seed):
    result = Replay(random_scenario(random.Random(seed), seed % 2), load_config(None)).run()
    assert 0 < result.summary["energy_lower_bound_kwh"] <= result.summary["energy_kwh"] + 1e-8
    assert all(
        bound <= watts + 1e-6
        for bound, watts in zip(result.timeline["bound_watts"], result.timeline["watts"], strict=True)
    )


@pytest.mark.parametrize("seed", range(6))
def test_batches_add_up_to_the_watts_of_each_instant(seed, monkeypatch):
    monkeypatch.setattr(meter, "LOG_LENGTH", 15)
    running = Replay(random_scenario(random.Random(seed), False), load_config(None))
    engine, samples = running.engine, []

    def sample():
        requests = {
            name: [run.pod.requests for run in engine.pods.running_on(name)] for name in engine.nodes.ready
        }
        totals = {
            name: [sum(item.get(key, 0) for item in items) for key in ("cpu", "nvidia.com/gpu")]
            for name, items in requests.items()
        }
        samples.append(
            (
                engine.clock.now,
                sum(node_watts(engine.nodes.ready[name], *total) for name, total in totals.items()),
            )
        )

    engine.on_instant.append(sample)
    result = running.run()
    joules = math.fsum((later - now) * watts for (now, watts), (later, _) in pairwise(samples))
    assert result.summary["energy_kwh"] == pytest.approx(joules / 3.6e6)
    edges = [*result.timeline["time"], result.summary["makespan_seconds"]]
    binned = sum(
        watts * (end - start)
        for watts, start, end in zip(result.timeline["watts"], edges, edges[1:], strict=False)
    )
    assert binned == pytest.approx(joules)


@pytest.mark.parametrize("text", ["", "350;550", "350,-1", "nan,5"])
def test_a_bad_curve_names_the_node_and_the_annotation(text):
    with pytest.raises(InputError, match=r"Node a: annotation wattif\.dev/cpu-watts"):
        replay([curved("a", text)], [job("x")])
