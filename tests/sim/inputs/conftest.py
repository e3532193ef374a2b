import json

import pytest

from tests.sim.inputs.samples import NODE_GROUP
from wattif_sim.inputs import WorkloadOptions, load_scenario


@pytest.fixture
def load(tmp_path):
    """Loads a scenario from texts, bytes or lists of manifests, saved as w0, w1... and c0, c1..."""

    def save(name, content):
        content = json.dumps(content) if isinstance(content, list) else content
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    def load(*workloads, clusters=(NODE_GROUP,), **options):
        return load_scenario(
            [save(f"c{index}", content) for index, content in enumerate(clusters)],
            [save(f"w{index}", content) for index, content in enumerate(workloads)],
            WorkloadOptions(**options),
        )

    return load
