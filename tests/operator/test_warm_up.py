"""After the warm-up, admission needs no further kernel. Numba logs each one that it compiles or loads."""

import json
import os
import subprocess
import sys

import pytest

from tests.builders import node_manifest, pod_manifest
from tests.shared import ROOT
from wattif.api import keys

SCRIPT = """
import json, sys
from pathlib import Path
from wattif.admission.admission import Admission
from wattif.api.queue import Queue
from wattif.api.types.kinds import parse_object, parse_pod
from wattif.cache.cluster import Cluster
from wattif.config import load_config
from wattif.framework.runtime import Framework
from wattif_operator.warm_up import warm_up

(profile,) = load_config(Path(sys.argv[1]), (), False, "1.34").profiles.values()
warm_up([profile])
print("warm")
nodes, pods = json.load(sys.stdin)
admission = Admission([Framework(Cluster(map(parse_object, nodes)), profile)])
admission.put(Queue(name="default"), 0)
for number, pod in enumerate(pods):
    admission.put_pod(parse_pod(pod), 10.0 * number)
    print(sum(bool(plan.node) for plan in admission.cycle(10.0 * number).plans.values()), end=" ")
"""


@pytest.mark.parametrize("config", ["default.yaml", "marginal-power.yaml"])
def test_admission_loads_no_kernel_after_the_warm_up(config):
    nodes = [node_manifest(name, labels={"rack": name}) for name in "abc"]
    term = {"topologyKey": "rack", "labelSelector": {"matchLabels": {keys.QUEUE: "default"}}}
    specs = [
        {"cpu": 1},
        {"cpu": 1, "affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}},
        {
            "cpu": 1,
            "topologySpreadConstraints": [term | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}],
        },
        {
            "cpu": 1,
            "topologySpreadConstraints": [term | {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}],
        },
        {"cpu": 4, "priority": 5},
    ]
    queued = {"labels": {keys.QUEUE: "default"}, "schedulingGates": [{"name": keys.GATE}]}
    pods = [pod_manifest(f"p{number}", **queued, **spec) for number, spec in enumerate(specs)]
    output = subprocess.run(
        [sys.executable, "-c", SCRIPT, ROOT / "examples" / config],
        input=json.dumps([nodes, pods]),
        env=os.environ | {"NUMBA_DEBUG_CACHE": "1"},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout
    before, after = output.split("\nwarm\n")
    assert "[cache]" in before
    assert "[cache]" not in after
    assert [int(planned) > 0 for planned in after.split()] == [True] * len(specs)
