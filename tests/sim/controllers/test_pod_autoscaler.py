from collections import Counter

import pytest

from tests.builders import node_manifest
from tests.sim.worlds import group, manifest, template
from wattif.errors import InputError
from wattif_sim.core.sim_keys import LOAD, USAGE

LARGE = [node_manifest("a", cpu=64, memory="256Gi")]


def metric(name="cpu", **target):
    return {"type": "Resource", "resource": {"name": name, "target": target}}


HALF = [metric(type="Utilization", averageUtilization=50)]


def scaled(load, replicas=2, metrics=HALF, pods=None, **spec):
    annotations = load if isinstance(load, dict) else {LOAD["cpu"]: load}
    spec = {
        "scaleTargetRef": {"kind": "Deployment", "name": "x"},
        "maxReplicas": 20,
        "metrics": metrics,
    } | spec
    deployment = manifest(
        "Deployment", annotations=annotations, replicas=replicas, template=pods or template()
    )
    return [manifest("HorizontalPodAutoscaler", **spec), deployment]


def changes(played):
    counted = Counter(start for start, _ in played.spans)
    counted.subtract(end for _, end in played.spans if end is not None)
    return dict(sorted(counted.items()))


def behavior(direction, **rules):
    return {"behavior": {direction: rules}}


def capped():
    pods = template()
    pods["spec"]["containers"][0]["resources"]["limits"] = {"cpu": "1"}
    return pods


@pytest.mark.parametrize(
    ("workload", "expected"),
    [
        pytest.param(scaled("1h=1.1"), {0: 2}, id="within the tolerance"),
        pytest.param(scaled("1h=1.2"), {0: 2, 15: 1}, id="beyond it"),
        pytest.param(
            scaled("1h=1.2", **behavior("scaleUp", tolerance="0.3")), {0: 2}, id="its own tolerance"
        ),
        pytest.param(scaled("1h=50"), {0: 2, 15: 2, 30: 4, 45: 8, 60: 4}, id="it doubles up to the maximum"),
        pytest.param(scaled("1m=2,1h=0.5", 4), {0: 4, 345: -3}, id="it comes down after five minutes"),
        pytest.param(
            scaled("1m=2,1h=0", 4, minReplicas=2, **behavior("scaleDown", stabilizationWindowSeconds=0)),
            {0: 4, 60: -2},
            id="or at once, to the minimum",
        ),
        pytest.param(scaled("1m=2,1m=0.5", 4), {0: 4}, id="the window smooths a load that repeats"),
        pytest.param(
            scaled("1h=0.5", 4, **behavior("scaleDown", selectPolicy="Disabled")), {0: 4}, id="never down"
        ),
        pytest.param(
            scaled(
                "1h=2", **behavior("scaleUp", policies=[{"type": "Pods", "value": 1, "periodSeconds": 60}])
            ),
            {0: 2, 15: 1, 75: 1},
            id="one pod a minute",
        ),
        pytest.param(
            scaled("1h=2", **behavior("scaleUp", stabilizationWindowSeconds=60)),
            {0: 2, 60: 2},
            id="a window going up",
        ),
        pytest.param(scaled("1h=2", 1, pods=capped()), {0: 1, 15: 1, 30: 2}, id="use stops at the limit"),
        pytest.param(scaled({USAGE["cpu"]: "0.75"}, maxReplicas=5), {0: 2, 15: 1, 30: 2}, id="constant use"),
        pytest.param(
            scaled(
                {LOAD["cpu"]: "1h=1", LOAD["memory"]: "1h=1"},
                metrics=[*HALF, metric("memory", type="AverageValue", averageValue="256Mi")],
            ),
            {0: 2, 15: 2},
            id="the larger of two metrics",
        ),
        pytest.param(
            scaled("1h=1", metrics=None, targetCPUUtilizationPercentage=25),
            {0: 2, 15: 2},
            id="autoscaling/v1",
        ),
    ],
)
def test_replicas_over_time(play, workload, expected):
    assert changes(play(LARGE, workload, until=600)) == expected


def test_pods_that_wait_for_a_node_are_not_asked_for_twice(play):
    played = play([group(count=1, cpu=2)], scaled("1h=2"), until=600)
    assert changes(played) == {0: 2, 80: 2}
    assert played.summary["pods"]["submitted"] == 4


@pytest.mark.parametrize(
    ("workload", "note"),
    [
        (scaled("1h=9"), "would never end"),
        (scaled({}), "has no cpu load"),
        (scaled("1h=9")[:1], "has no Deployment x"),
        (scaled("1h=9", pods=template(cpu=None)), "has no request"),
        (scaled("1h=9", metrics=[{"type": "External"}]), "type External that isn't modelled"),
    ],
)
def test_notes(play, workload, note):
    assert note in play(LARGE, workload).notes


@pytest.mark.parametrize("load", ["4m", "4m=much", "0s=1", "4m=nan", "soon=1"])
def test_bad_loads(play, load):
    with pytest.raises(InputError, match=LOAD["cpu"]):
        play(LARGE, scaled(load))


KUBERNETRIKS_CONFIG = """
sim_name: shop
seed: 1
scheduling_cycle_interval: 10
enable_unscheduled_pods_conditional_move: false
as_to_ps_network_delay: 0.05
ps_to_sched_network_delay: 0.1
sched_to_as_network_delay: 0.02
as_to_node_network_delay: 0.15
as_to_ca_network_delay: 0.5
as_to_hpa_network_delay: 0.5
horizontal_pod_autoscaler: {enabled: true}
cluster_autoscaler:
  enabled: true
  max_node_count: 5
  node_groups:
  - node_template: {metadata: {name: pool}, status: {capacity: {cpu: 2000, ram: 8000}}}
"""
KUBERNETRIKS_GROUP = """
events:
- timestamp: 0
  event_type: !CreatePodGroup
    pod_group:
      name: front
      initial_pod_count: 1
      max_pod_count: 8
      pod_template:
        spec: {resources: {requests: {cpu: 1000, ram: 100}, limits: {cpu: 1000, ram: 100}}}
      target_resources_usage: {cpu_utilization: 0.5}
      resources_usage_model_config:
        cpu_config:
          model_name: pod_group
          config: "[{duration: 600, total_load: 3}, {duration: 600, total_load: 0.5}]"
"""


def test_both_autoscalers_follow_a_kubernetriks_pod_group_up_and_down(play):
    played = play(KUBERNETRIKS_CONFIG, KUBERNETRIKS_GROUP, until=1100)
    assert played.controller("HorizontalPodAutoscaler")["peak_replicas"] == 6
    assert played.summary["autoscaler"] == {"nodes_added": 3, "nodes_removed": 2, "peak_nodes": 3}
    assert played.summary["pods"]["running"] == 1
