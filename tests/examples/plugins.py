"""The example plugins, set up as their docstrings say, and where each puts the example's five pods."""

import subprocess
import sys
from contextlib import contextmanager

import yaml

from tests.rig import claim_port
from tests.shared import ROOT

FOLDER = ROOT / "examples/plugins"
JOBS = ["first", "second", "third", "fourth", "fifth"]
SPOT_NODES_PLACES = ["modest", "modest", "modest", "modest", "dear"]
POWER_CAP_PLACES = ["spot", "modest", "modest", "dear", "dear"]


@contextmanager
def power_cap():
    """Runs the remote plugin on a free port, and gives the config that calls it."""
    address = f"127.0.0.1:{claim_port()}"
    words = [sys.executable, FOLDER / "power_cap_server.py", address]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout.readline() == f"listening on {address}\n"
            yield yaml.safe_load((FOLDER / "power-cap.yaml").read_text().replace("127.0.0.1:50051", address))
        finally:
            server.kill()
