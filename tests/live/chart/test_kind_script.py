"""`make kind`, in all but its container engine."""

import os
import subprocess

import pytest
import yaml

from tests.builders import node_manifest
from tests.rig import Sandbox
from tests.shared import ROOT


@pytest.fixture
def kind_cluster(programs):
    """A sandbox with the workers of kind-config.yaml."""
    with Sandbox(programs) as sandbox:
        nodes = yaml.safe_load((ROOT / "kind-config.yaml").read_text())["nodes"]
        for number, node in enumerate(reversed([node for node in nodes if node["role"] == "worker"]), 1):
            sandbox.api.create(node_manifest(f"worker{number}", labels=node["labels"]))
        yield sandbox


def test_the_kind_script_installs_the_chart_and_places_the_example(kind_cluster, tmp_path):
    for name in ("docker", "kind"):
        (tmp_path / name).write_text(f'#!/bin/sh\necho {name} "$@" >> "{tmp_path}/calls"\necho sha256:0\n')
        (tmp_path / name).chmod(0o755)
    for name in ("helm", "kubectl"):
        (tmp_path / name).symlink_to(kind_cluster.programs[name])
    kubeconfig = tmp_path / "kubeconfig"
    kubeconfig.write_text(kind_cluster.kubeconfig.read_text().replace("wattif-sandbox", "kind-wattif"))
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "KUBECONFIG": str(kubeconfig), "HOME": str(tmp_path)}
    done = subprocess.run([ROOT / "scripts" / "kind.sh", "up"], env=env, capture_output=True, text=True)
    assert done.stdout.endswith("runs on worker3, whose energy-score is 90.\n"), done.stderr

    image = kind_cluster.pods("operator")[0].container("operator").spec["image"]
    assert (tmp_path / "calls").read_text().splitlines()[2:5] == [
        "kind create cluster --config kind-config.yaml",
        f"docker build --tag {image} .",
        f"kind load docker-image {image} --name wattif",
    ]
