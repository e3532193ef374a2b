"""What each trace reader makes is something that the whole replay can run."""

import json

import pytest

from tests.cli.run import wattif
from tests.sim.inputs import samples

CASES = {
    "philly": (
        [samples.NODE_GROUP.replace("cpu: 16, memory: 64Gi", "cpu: 64, memory: 1Ti, nvidia.com/gpu: 8")],
        [samples.PHILLY],
        5,
    ),
    "alibaba tasks": ([samples.ALIBABA_MACHINES], [samples.ALIBABA_TASKS], 4),
    "alibaba instances": ([samples.ALIBABA_MACHINES], [samples.ALIBABA_TASKS, samples.ALIBABA_INSTANCES], 2),
    "alibaba gpu": ([samples.ALIBABA_GPU_NODES], [samples.ALIBABA_GPU_PODS], 1),
    "swf": ([samples.SWF_MACHINES.replace("\t3\t", "\t20\t")], [samples.SWF], 22),
    "kubernetriks": (
        [samples.KUBERNETRIKS_CONFIG, samples.KUBERNETRIKS_CLUSTER],
        [samples.KUBERNETRIKS_WORKLOAD],
        1,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_every_pod_with_an_end_completes(tmp_path, case):
    clusters, workloads, completed = CASES[case]
    arguments = []
    for flag, texts in (("--cluster", clusters), ("--workload", workloads)):
        for text in texts:
            (path := tmp_path / str(len(arguments))).write_text(text)
            arguments += [flag, str(path)]
    result = wattif("replay", *arguments, "--until", "2h", "-o", "json")
    assert result.code == 0, result.err
    pods = json.loads(result.out)["pods"]
    assert (pods["completed"], pods["unschedulable"]) == (completed, 0)
