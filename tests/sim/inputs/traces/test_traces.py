import math

import pytest

from tests.shared import shared
from tests.sim.inputs import samples
from wattif.api.types.kinds import parse_pod
from wattif.errors import InputError
from wattif_sim.core.scenario import Autoscale, Delays
from wattif_sim.inputs import load_scenario

GI = 2**30


def brief(scenario):
    return [
        (job.name, job.submit, job.duration, job.members, *job.shape.requests.values())
        for job in scenario.jobs
    ]


def test_philly(load):
    scenario = load(samples.PHILLY)
    assert brief(scenario) == [
        ("philly-2", 0, 100, 2, 64_000, 384 * GI, 8),
        ("philly-1", 30, 60.5, 1, 16_000, 96 * GI, 2),
        ("philly-3", 3600, 10, 2, 64_000, 384 * GI, 8),
    ]
    assert [(job.queue, job.gang) for job in scenario.jobs] == [
        ("bb22", True),
        ("aa11", True),
        ("aa11", True),
    ]
    assert "Philly jobs rounded up to whole pods of 8 GPUs: 1." in scenario.notes
    assert brief(load(samples.PHILLY, cpu_per_gpu="500m", memory_per_gpu="1Gi"))[1][4:] == (1000, 2 * GI, 2)


def test_philly_tenants_become_weighted_queues(load):
    (queue,) = load(clusters=["vc,node num\naa11,16"]).objects
    assert (queue.name, queue.weight) == ("aa11", 16)


def test_alibaba_2017_tasks(load):
    scenario = load(samples.ALIBABA_TASKS)
    assert brief(scenario) == [
        ("job1-task11", 0, 50, 1, 1000, 64 * GI),
        ("job1-task10", 100, 60, 3, 500, 32 * GI),
    ]
    assert not any(job.gang for job in scenario.jobs)
    assert scenario.left_out == {
        "task that didn't terminate, so its length is unknown": 1,
        "task without requests": 1,
        "task without a start and a later end": 1,
    }


def test_alibaba_2017_instances_and_machines(load):
    scenario = load(samples.ALIBABA_INSTANCES, samples.ALIBABA_TASKS, clusters=[samples.ALIBABA_MACHINES])
    assert brief(scenario) == [
        ("job1-task11-2", 101, 10, 1, 1000, 64 * GI),
        ("job1-task10-1", 105, 20, 1, 500, 32 * GI),
    ]
    (node,) = scenario.nodes
    assert (node.name, node.allocatable["cpu"], node.allocatable["memory"]) == ("machine-7", 64_000, 64 * GI)
    events = [(event.time, event.action, event.name) for event in scenario.node_events]
    assert events == [(60, "add", "machine-8"), (500, "fail", "machine-7")]
    assert scenario.left_out == {
        "error of a machine that is unknown or down already": 1,
        "instance of a task that is unknown or has no requests": 1,
        "instance without a start and a later end": 2,
    }


def test_alibaba_gpu(load):
    scenario = load(samples.ALIBABA_GPU_PODS, clusters=[samples.ALIBABA_GPU_NODES])
    assert brief(scenario) == [("shares", 10, 100, 1, 6000, GI // 2, 1)]
    (job,) = scenario.jobs
    (term,) = job.shape.node_requirements.terms
    assert [term.labels.matches(node.labels) for node in scenario.nodes] == [False, True]
    assert [node.allocatable.get("nvidia.com/gpu") for node in scenario.nodes] == [None, 8]
    assert scenario.left_out.total() == 1
    assert scenario.notes == ["Pods that ask for a share of a GPU are given a whole one: 1."]


def test_swf_jobs_are_split_to_fit_the_nodes(load):
    scenario = load(samples.SWF)
    assert brief(scenario) == [("job-1", 0, 100, 3, 13_333, 40 * 2**20 // 3), ("job-3", 60, 50, 1, 4000)]
    assert [(job.queue, job.expected_seconds) for job in scenario.jobs] == [("user-3", 600), ("user-9", None)]
    assert (scenario.origin, scenario.left_out.total()) == (1_000_000_060, 2)
    assert [job.members for job in load(samples.SWF, clusters=[samples.SWF_MACHINES]).jobs] == [20, 2]
    hungry = samples.SWF.replace("1024", "900000")
    assert [job.members for job in load(hungry, clusters=[samples.SWF_MACHINES]).jobs] == [40, 2]


@pytest.mark.parametrize(
    ("request_", "pods"), [("4:ppn=2:x86", 4), ("1:ppn=2+3:ppn=2", 4), ("host7:ppn=8", 1)]
)
def test_swf_with_pbs_requests(load, request_, pods):
    line = f"0 1356996147 0 50 8 1 1024 8 600 {8 * GI} 1 62 1 1 -1 1 1 1 {{1,2}} q_1d {request_}"
    assert brief(load(line)) == [("job-0", 0, 50, pods, 8000 // pods, 8 * GI // pods)]


def test_kubernetriks_traces(load):
    scenario = load(samples.KUBERNETRIKS_WORKLOAD, clusters=[samples.KUBERNETRIKS_CLUSTER])
    assert brief(scenario) == [("crunch", 2, 30, 1, 250, 128), ("serve", 9, math.inf, 1, 100, 64)]
    assert [job.delete_at for job in scenario.jobs] == [math.inf, 50]
    (node,), (removal,) = scenario.nodes, scenario.node_events
    assert (node.name, node.labels["row"], node.allocatable["cpu"]) == ("oak", "a", 8000)
    assert (removal.time, removal.action, removal.name) == (400, "remove", "oak")

    (deployment, _), (autoscaler, _) = scenario.manifests
    assert deployment["metadata"]["annotations"] == {
        "wattif.dev/submit-at": "20.0",
        "wattif.dev/cpu-load": "60.0=2.0",
        "wattif.dev/memory-usage": "0.5",
    }
    pod = parse_pod(deployment["spec"]["template"] | {"metadata": {"name": "a"}})
    assert (deployment["spec"]["replicas"], pod.requests) == (3, {"cpu": 200, "memory": 32})
    assert autoscaler["spec"]["maxReplicas"] == 8
    assert autoscaler["spec"]["metrics"][0]["resource"]["target"]["averageUtilization"] == 60


def test_a_kubernetriks_config_brings_its_traces(load, tmp_path):
    (tmp_path / "nodes").write_text(samples.KUBERNETRIKS_CLUSTER)
    (tmp_path / "pods").write_text(samples.KUBERNETRIKS_WORKLOAD)
    traces = "trace_config: {generic_trace: {cluster_trace_path: nodes, workload_trace_path: pods}}"
    scenario = load(samples.KUBERNETRIKS_CONFIG + traces, clusters=[])
    names = ["default_node_0", "default_node_1", "solo", "pair_2", "pair_3", "oak"]
    assert [node.name for node in scenario.nodes] == names
    assert [(group.name, group.autoscale) for group in scenario.node_groups] == [("extra", Autoscale(0, 4))]
    settings = scenario.settings
    assert (settings.delays, settings.scheduling_period_seconds) == (Delays(0.01, 0.02, 0.03, 0.04), 10)
    assert [job.name for job in scenario.jobs] == ["crunch", "serve"]
    assert [value["kind"] for value, _ in scenario.manifests] == ["Deployment"]

    with_other_workload = load(samples.CSV, clusters=[samples.KUBERNETRIKS_CONFIG + traces])
    assert [job.name for job in with_other_workload.jobs] == ["etl", "train"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (samples.ALIBABA_INSTANCES, "give batch_task.csv"),
        (samples.ALIBABA_TASKS.replace("Terminated", "Termnated", 1), "w0:1: column status: 'Termnated'"),
        (samples.ALIBABA_MACHINES.replace("harderror", "melted"), "w0:3: column event: 'melted'"),
        (samples.SWF + "4 130 5", "w0:7: the line has 3 fields and not 18"),
        (samples.SWF.replace("100 40", "1O0 40"), "w0:3: column run_time: '1O0' is not a number"),
        (
            samples.KUBERNETRIKS_WORKLOAD.replace("!RemovePod", "!RemovPod"),
            r"events\[2\]: .*mean 'RemovePod'",
        ),
        (
            samples.KUBERNETRIKS_CONFIG + "trace_config: {generic_trace: {cluster_trace_path: no.yaml}}",
            "'no.yaml'",
        ),
    ],
    ids=lambda value: value[:12],
)
def test_refusals(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


@pytest.mark.parametrize(
    ("cluster", "workload", "nodes", "rows", "kept"),
    [
        ("../scenarios/philly-mixed.yaml", "philly/philly.csv", 180, 82_247, 82_247),
        ("../scenarios/philly-mixed-autoscaled.yaml", "alibaba-v2017/batch_task.csv", 0, 80_553, 66_982),
        (
            "alibaba-gpu-v2023/openb_node_list_all_node.csv",
            "alibaba-gpu-v2023/openb_pod_list_default.csv",
            1523,
            8152,
            7255,
        ),
        ("swf/wagap-2013.swf.machines", "swf/wagap-2013.swf", 68, 17_900, 17_898),
        ("swf/hpc2n-head.swf.machines", "swf/hpc2n-head.swf", 120, 3170, 3145),
    ],
)
def test_every_row_of_a_public_trace_is_kept_or_counted(cluster, workload, nodes, rows, kept):
    scenario = load_scenario([shared(f"data/{cluster}")], [shared(f"data/{workload}")])
    submits = [job.submit for job in scenario.jobs]
    assert len(scenario.nodes) + sum(group.count for group in scenario.node_groups) == nodes
    assert (len(submits), scenario.left_out.total()) == (kept, rows - kept)
    assert submits == sorted(submits)


def test_dumps_of_real_clusters():
    dumps = shared("data/kubectl-dumps")
    for path in (dumps / "nodes").iterdir():
        assert load_scenario([path]).nodes
    scenario = load_scenario(
        [dumps / "nodes/sbctl-nodes.json", *dumps.glob("pods/sbctl*")], dumps.glob("pods/kube*")
    )
    assert (len(scenario.nodes), len(scenario.resident_pods), len(list(scenario.jobs))) == (3, 5, 3)


def test_a_damaged_first_row_is_not_taken_for_a_title(load):
    with pytest.raises(InputError, match="w0:1: there is a NUL character"):
        load("\0" + samples.ALIBABA_TASKS)
