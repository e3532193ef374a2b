import pytest

from tests.builders import node_manifest
from tests.rig import Sandbox
from wattif.api import keys
from wattif_sandbox.host import NAMESPACE


@pytest.fixture(scope="module")
def cluster(programs):
    """Two nodes and no wattif yet, with the restricted pod standard enforced where it will go."""
    with Sandbox(programs) as started:
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        started.api.create(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE, "labels": labels}}
        )
        for name, score in (("frugal", "90"), ("thirsty", "30")):
            started.api.create(node_manifest(name, labels={keys.ENERGY_SCORE: score}))
        yield started
