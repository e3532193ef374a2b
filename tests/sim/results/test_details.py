from tests.builders import node
from tests.sim.replays import job
from wattif.config import load_config
from wattif_sim.core.scenario import NodeEvent, Scenario
from wattif_sim.replay import Replay
from wattif_sim.results import details, meter


def heat(scenario):
    replay = Replay(scenario, load_config(None))
    gathered = details.Details(replay.collector)
    replay.run()
    return gathered.finish()["heat"]


def test_the_heat_map_holds_each_nodes_load_while_it_is_on(monkeypatch):
    monkeypatch.setattr(details, "MAX_COLUMNS", 4)
    monkeypatch.setattr(meter, "LOG_LENGTH", 3)
    jobs = [job("x", 0, 3, cpu=4), job("y", 8, 8, cpu=1, gpu=1)]
    events = [NodeEvent(8, "add", "n10", node("n10", gpu=2))]
    assert heat(Scenario(nodes=[node("n9")], jobs=jobs, node_events=events)) == {
        "column_seconds": 4,
        "nodes": ["n9", "n10"],
        "percent": [[75, 0, 0, 0], [None, None, 50, 50]],
    }


def test_its_size_follows_neither_the_nodes_nor_the_time():
    cells = heat(Scenario(nodes=[node(f"n{index}") for index in range(600)], jobs=[job("x", 0, 1e7)]))
    assert (len(cells["nodes"]), cells["nodes"][0]) == (details.MAX_ROWS, "n0 to n4")
    assert len(cells["percent"][0]) <= details.MAX_COLUMNS
