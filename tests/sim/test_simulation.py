import runpy
import subprocess
import sys

import pytest

from tests.builders import node_manifest, pod_manifest
from tests.cli.run import wattif
from tests.runtime.profiles import config_document
from tests.shared import ROOT
from tests.sim.worlds import manifest, save, table, template, timed_pod
from wattif import InputError, PluginError, WattifError
from wattif.api import keys
from wattif_sim import Simulation

NODES = [node_manifest(name) for name in "abc"]


@pytest.fixture
def files(tmp_path):
    return save(tmp_path, "nodes", NODES), save(
        tmp_path, "jobs", table(("x", 0, 10, 1), ("gang", 5, 10, 3, 2))
    )


def starts(simulation):
    heard = []
    simulation.on_start(lambda event: heard.append((event.pod.name, event.node, event.time)))
    return heard


def test_the_example(capsys):
    runpy.run_path(str(ROOT / "examples/simulation.py"))
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[-1] for line in lines[:-1]] == ["a", "a", "b", "b", "b"]
    # 250 W and 100 W for 20 minutes, then 250 W for 10, 200 W for 50 and 150 W for 10.
    assert lines[-1] == "5400 s, 0.350 kWh"


def test_stepping_gives_what_the_command_gives(files):
    simulation, times = Simulation(*files), []
    simulation.run_until(7)
    assert simulation.now == 7
    while simulation.step():
        times.append(simulation.now)
    assert times == [10, 15]
    command = wattif("replay", "--cluster", files[0], "--workload", files[1], "-o", "json").json()
    assert simulation.run().summary["wait_seconds"] == command["wait_seconds"]


def test_it_takes_the_commands_settings(files, tmp_path):
    assert Simulation(*files).run().summary["queues"]["default"]["completed"] == 2
    assert Simulation(*files, queue_all=True).run().summary["queues"]["default"]["completed"] == 3
    with pytest.raises(InputError, match=r"1\.2\b"):
        Simulation(*files, kube_version="1.2")
    config = save(tmp_path, "config", config_document({"Absent": 1}))
    assert "Absent" in Simulation(*files, config, skip_unknown_plugins=True).run().summary["notes"][0]


def test_one_function_chooses_for_plain_and_queued_pods(files):
    simulation = Simulation(*files, choose_node=lambda pod, nodes: list(nodes)[-1])
    heard = starts(simulation)
    simulation.run()
    assert heard == [("x", "c", 0), ("gang-0", "c", 5), ("gang-1", "b", 5)]


def test_the_function_may_abstain_but_not_overfill(files):
    assert (
        Simulation(*files, choose_node=lambda pod, nodes: None).run().summary
        == Simulation(*files).run().summary
    )
    with pytest.raises(PluginError, match="'a' is not among the nodes that gang-1 fits on"):
        Simulation(*files, choose_node=lambda pod, nodes: "a").run()


@pytest.mark.parametrize("labels", [{}, {keys.QUEUE: "team"}], ids=["plain", "queued"])
def test_changes_in_mid_run(labels):
    simulation, stops = Simulation(), []
    heard = starts(simulation)
    simulation.on_stop(lambda event: stops.append((event.pod.name, event.outcome)))
    for name in "xyz":
        simulation.add_pod(pod_manifest(name, cpu=4, labels=labels), run_for="1m")
    simulation.run_until(100)
    assert simulation.waiting == 3
    simulation.remove_pod("y")
    simulation.add_node(NODES[0])
    simulation.run_until(110)
    assert simulation.nodes.requested("cpu").tolist() == [4000]
    simulation.remove_pod("x")
    simulation.at(120, lambda: (simulation.remove_node("a"), simulation.add_node(NODES[1])))
    assert simulation.run().summary["makespan_seconds"] == 180
    assert heard == [("x", "a", 100), ("z", "a", 110), ("z", "b", 120)]
    assert stops == [("y", "deleted"), ("x", "deleted"), ("z", "evicted"), ("z", "completed")]


def test_a_cron_job_goes_on_after_a_pause(files, tmp_path):
    cron = manifest("CronJob", schedule="* * * * *", jobTemplate={"spec": {"template": template(5)}})
    simulation = Simulation(files[0], save(tmp_path, "cron", [cron]))
    simulation.run_until("90s")
    assert simulation.run(until="200s").summary["pods"]["completed"] == 3


def test_misuse(files):
    simulation = Simulation(*files)
    simulation.run_until(7)
    for call, message in (
        (lambda: simulation.run_until(3), "in the past"),
        (lambda: simulation.remove_node("d"), "no node 'd'"),
        (lambda: simulation.remove_pod("y"), "no pod default/y"),
        (lambda: simulation.add_pod(timed_pod("y", cpu="lots")), "requests.cpu"),
    ):
        with pytest.raises(InputError, match=message):
            call()
    simulation.run()
    with pytest.raises(WattifError, match="is over"):
        simulation.step()


def test_a_plain_replay_loads_and_hooks_nothing_more():
    script = """
import sys
from wattif.config import load_config
from wattif_sim.dynamics import Dynamics
from wattif_sim.engine import Engine
from wattif_sim.core.scenario import Scenario
engine = Engine(Scenario(), load_config(None))
Dynamics(engine)
assert not (engine.pods.on_start or engine.pods.on_stop or engine.on_instant)
assert not {"cronsim", "wattif_sim.autoscaler", "wattif_sim.controllers.manager"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
