"""`wattif demo`."""

import tempfile
from pathlib import Path

from wattif.config import load_config
from wattif_cli.summary_table import print_summary
from wattif_sim import demo
from wattif_sim.inputs import load_scenario
from wattif_sim.replay import Replay


def command() -> None:
    """Compare policies on a built-in, generated workload. It needs no files and no cluster."""
    print(demo.NOTICE)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        demo.write_inputs(folder)
        for config in demo.CONFIGS:
            scenario = load_scenario([folder / "cluster.yaml"], [folder / "workload.csv"])
            print(f"\n{config}")
            print_summary(Replay(scenario, load_config(folder / f"{config}.yaml")).run().summary)
