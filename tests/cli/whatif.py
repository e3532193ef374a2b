"""A small study on disk: a wasteful and a frugal group of nodes, and two teams."""

import yaml

from tests.runtime.profiles import config_document


def group(name, score, watts, count=2):
    template = {
        "metadata": {"labels": {"energy-score": score}, "annotations": {"wattif.dev/cpu-watts": watts}},
        "status": {"allocatable": {"cpu": "4", "memory": "16Gi", "pods": "110"}},
    }
    spec = {"count": count, "template": template}
    return {
        "apiVersion": "sim.wattif.dev/v1alpha1",
        "kind": "NodeGroup",
        "metadata": {"name": name},
        "spec": spec,
    }


def write_study(folder, queue="red"):
    """Returns the flags that name the cluster and the workload."""
    red = {
        "apiVersion": "scheduling.wattif.dev/v1alpha1",
        "kind": "Queue",
        "metadata": {"name": "red"},
        "spec": {"weight": 2},
    }
    (folder / "cluster.yaml").write_text(
        yaml.safe_dump_all([group("dear", "10", "100,500"), group("frugal", "90", "100,200"), red])
    )
    rows = [f"job-{index},{600 * index},1800,2,1Gi,{(queue, 'blue')[index % 2]}" for index in range(12)]
    (folder / "jobs.csv").write_text("\n".join(["name,submit,duration,cpu,memory,queue", *rows]))
    (folder / "default.yaml").write_text(yaml.safe_dump(config_document()))
    (folder / "energy.yaml").write_text(yaml.safe_dump(config_document({"EnergyScore": 2})))
    return "--cluster", folder / "cluster.yaml", "--workload", folder / "jobs.csv"
