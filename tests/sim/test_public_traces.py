import pytest

from tests.cli.run import wattif
from tests.shared import shared


@pytest.mark.parametrize(
    ("cluster", "workload", "pods"),
    [
        ("scenarios/philly-tight.yaml", "philly/philly.csv", 1500),
        ("scenarios/philly-mixed-autoscaled.yaml", "philly/philly.csv", 1500),
        ("scenarios/philly-uniform-autoscaled.yaml", "philly/philly.csv", 1500),
        ("scenarios/philly-mixed.yaml", "alibaba-v2017/batch_task.csv", 20_000),
        (
            "data/alibaba-gpu-v2023/openb_node_list_all_node.csv",
            "alibaba-gpu-v2023/openb_pod_list_default.csv",
            1500,
        ),
        ("data/swf/wagap-2013.swf.machines", "swf/wagap-2013.swf", 1000),
        ("data/swf/hpc2n-head.swf.machines", "swf/hpc2n-head.swf", 1000),
    ],
)
def test_the_start_of_each_trace_replays_from_its_file(cluster, workload, pods):
    files = "--cluster", shared(cluster), "--workload", shared(f"data/{workload}")
    summary = wattif("replay", *files, "--max-pods", pods, "-o", "json").json()
    assert 0.9 * pods < summary["pods"]["completed"] == summary["pods"]["submitted"] <= pods
    if "autoscaled" in cluster:
        assert 0 < summary["energy_lower_bound_kwh"] < summary["energy_kwh"]
        assert summary["autoscaler"]["nodes_removed"] > 0
