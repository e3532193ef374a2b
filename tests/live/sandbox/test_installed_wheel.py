"""The wheel, built from what the image's build sees, installed elsewhere and run outside the checkout."""

import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.builders import node_manifest, pod_manifest
from tests.rig import BlockingClient, wait_for
from tests.rig.leftovers import alive, descendants, listening_hosts, needs_proc
from tests.shared import ROOT
from wattif.api import keys

LOOPBACK_IN_HEX = "0100007F"
PLUGIN = """
from wattif import Reads, ScorePlugin

class Cheapest(ScorePlugin):
    reads = Reads.NODE

    def score(self, pod, nodes):
        return 100 - nodes.label_number("price", default=100)
"""
CONFIG = """
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: /etc/kubernetes/scheduler.conf}
profiles: [{schedulerName: thrifty, plugins: {score: {enabled: [{name: Cheapest, weight: 5}]}}}]
"""
CLUSTER = """
apiVersion: sim.wattif.dev/v1alpha1
kind: NodeGroup
metadata: {name: spot}
spec:
  count: 2
  template: {metadata: {labels: {price: "10"}}, status: {allocatable: {cpu: "1", memory: 1Gi}}}
---
{apiVersion: scheduling.wattif.dev/v1alpha1, kind: Queue, metadata: {name: team}, spec: {parent: lab}}
---
{apiVersion: scheduling.wattif.dev/v1alpha1, kind: Queue, metadata: {name: lab}, spec: {}}
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The `wattif` of a new environment, which borrows this one's libraries but not its checkout."""
    folder = tmp_path_factory.mktemp("wheel")
    source, home = folder / "source", folder / "env"
    source.mkdir()
    for name in (line[1:] for line in (ROOT / ".dockerignore").read_text().split() if line.startswith("!")):
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-m", "hatchling", "build", "--target=wheel"], cwd=source, check=True)
    venv.create(home)
    pip = [sys.executable, "-m", "pip", "--python", home / "bin" / "python", "--disable-pip-version-check"]
    subprocess.run([*pip, "install", "--no-index", "--no-deps", *source.glob("dist/*.whl")], check=True)
    shutil.rmtree(source)
    [packages] = home.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    return home / "bin" / "wattif"


@pytest.fixture(autouse=True)
def elsewhere(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)


def run(*command, **env):
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_it_imports_nothing_from_the_checkout_and_has_its_chart(installed):
    code = "import wattif, wattif_sandbox.helm as h; print(wattif.__file__); print(h.CHART / 'Chart.yaml')"
    for path in map(Path, run(installed.with_name("python"), "-c", code).splitlines()):
        assert path.is_file()
        assert path.resolve().is_relative_to(installed.parents[1].resolve())


def test_the_demo_runs(installed):
    assert "generated" in run(installed, "demo").lower()


def test_kernels_work_where_no_cache_can_be_written(installed):
    Path("node.json").write_text(json.dumps(node_manifest("a")))
    Path("pod.json").write_text(json.dumps(pod_manifest("p")))
    # Root can write anywhere, so Numba is given one place to try, and that is below a file.
    nowhere = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": "pod.json/cache"}
    answer = run(installed, "explain", "--cluster", "node.json", "--pod", "pod.json", "-o", "json", **nowhere)
    assert json.loads(answer)["selected"] == "a"


@pytest.fixture
def start_sandbox(installed, programs):
    started = []

    def start(*flags):
        started.append(subprocess.Popen([installed, "sandbox", "--dir", "box", *flags]))
        return started[-1]

    yield start
    for process in started:
        process.terminate()
        process.wait()


@needs_proc
def test_the_sandbox_runs_a_users_policy_and_leaves_nothing_behind(start_sandbox, request):
    for name, text in {"cheapest.py": PLUGIN, "config.yaml": CONFIG, "cluster.yaml": CLUSTER}.items():
        Path(name).write_text(text)
    sandbox = start_sandbox(
        "--config=config.yaml", "--plugin=cheapest.py", "--cluster=cluster.yaml", "--set=logs.format=text"
    )
    kubeconfig = Path("box/kubeconfig")
    wait_for(lambda: kubeconfig.exists() or sandbox.poll() is not None, "the sandbox", timeout=400)
    api = BlockingClient(kubeconfig)
    request.addfinalizer(api.close)
    assert kubeconfig.stat().st_mode & 0o077 == 0

    # Each pod needs a whole spot node, so they fit only if wattif's own pods take no room.
    api.create(node_manifest("dear", cpu="64", labels={"price": "90"}))
    brief = {keys.RUN_FOR: "1s"}
    api.create(pod_manifest("plain", schedulerName="thrifty"))
    assert wait_for(lambda: api.get("Pod", "plain")["spec"].get("nodeName")) == "spot-1"
    api.create(
        pod_manifest("queued", schedulerName="thrifty", labels={keys.QUEUE: "team"}, annotations=brief)
    )
    wait_for(lambda: api.get("Pod", "queued")["status"]["phase"] == "Succeeded", "the queued pod to run")
    assert api.get("Pod", "queued")["spec"]["nodeName"] == "spot-2"

    assert start_sandbox().wait() == 2  # the folder is taken
    family = descendants(sandbox.pid)
    assert listening_hosts([sandbox.pid, *family]) == {LOOPBACK_IN_HEX}
    sandbox.send_signal(signal.SIGTERM)
    assert sandbox.wait(120) == 0
    assert len(family) >= 8
    assert [pid for pid in family if alive(pid)] == []
    assert not kubeconfig.exists()


@needs_proc
def test_ctrl_c_stops_a_sandbox_that_is_still_starting(start_sandbox):
    sandbox = start_sandbox()
    wait_for(lambda: len(descendants(sandbox.pid)) >= 3, "the API server to start")
    family = descendants(sandbox.pid)
    sandbox.send_signal(signal.SIGINT)
    assert sandbox.wait(120) == 0
    assert [pid for pid in family if alive(pid)] == []
