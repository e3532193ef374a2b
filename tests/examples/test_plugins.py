import csv
import json

from tests.cli.run import wattif
from tests.examples.plugins import FOLDER, JOBS, POWER_CAP_PLACES, SPOT_NODES_PLACES, power_cap


def replayed(out, *flags):
    files = ["--cluster", FOLDER / "cluster.yaml", "--workload", FOLDER / "workload.csv"]
    result = wattif("replay", *files, "--out", out, *flags)
    assert result.code == 0, result.err
    node_of = {
        row["name"]: row["node"] for row in csv.DictReader((out / "pods.csv").read_text().splitlines())
    }
    return [node_of[name] for name in JOBS]


def test_the_python_plugin_in_replay(tmp_path):
    flags = ["--config", FOLDER / "spot-nodes.yaml", "--plugin", FOLDER / "spot_nodes.py"]
    assert replayed(tmp_path, *flags) == SPOT_NODES_PLACES


def test_the_remote_plugin_in_replay(tmp_path):
    with power_cap() as config:
        (tmp_path / "config.json").write_text(json.dumps(config))
        assert replayed(tmp_path / "out", "--config", tmp_path / "config.json") == POWER_CAP_PLACES
