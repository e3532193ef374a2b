"""The promise itself: behind the real kube-scheduler, pods land where replay says."""

import csv
import json
import random

from tests.builders import node_manifest, pod_manifest
from tests.cli.run import wattif
from tests.live.extender.stack import metric, start_stack, wait_refused
from tests.rig import wait_for
from tests.shared import shared
from wattif.api import keys

SPOT = {"key": "spot", "effect": "PreferNoSchedule"}
DEDICATED = {"key": "dedicated", "value": "batch", "effect": "NoSchedule"}


def fleet(choose):
    """Few kinds of node, so that most decisions are ties."""
    for index in range(120):
        cpu, memory, gpu = choose([(8, "32Gi", 0), (16, "32Gi", 0), (32, "128Gi", 4)])
        score = choose(["90", "90", "89", "72.5", "40", "high", None])
        labels = {"disk": choose(["ssd", "hdd"])} | ({keys.ENERGY_SCORE: score} if score else {})
        taints = choose([[], [], [], [SPOT], [DEDICATED]])
        yield node_manifest(f"node-{index}", cpu, memory, gpu, labels=labels, taints=taints)


def workload(choose):
    ssd = {"matchExpressions": [{"key": "disk", "operator": "In", "values": ["ssd"]}]}
    preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 50, "preference": ssd}]}
    rules = [
        {},
        {},
        {"nodeSelector": {"disk": "hdd"}},
        {"affinity": {"nodeAffinity": preferred}},
        {"tolerations": [DEDICATED, SPOT | {"operator": "Exists"}]},
        {"initContainers": [{"name": "init", "image": "pause", "resources": {"requests": {"cpu": "3"}}}]},
    ]
    for index in range(300):
        cpu, memory = choose([None, "100m", "750m", "2", "6"]), choose([None, "300M", "2Gi", "12Gi"])
        yield pod_manifest(f"pod-{index:03}", cpu, memory, choose([0] * 7 + [1]), **choose(rules))


def replayed(rig, config, nodes, pods):
    timed = json.loads(json.dumps(pods))
    for index, pod in enumerate(timed):
        pod["metadata"]["creationTimestamp"] = f"2026-01-01T00:{index // 60:02}:{index % 60:02}Z"
        pod["metadata"]["annotations"][keys.RUN_FOR] = "1h"
    cluster = rig.write("nodes.json", {"apiVersion": "v1", "kind": "List", "items": nodes})
    trace = rig.write("pods.json", {"apiVersion": "v1", "kind": "List", "items": timed})
    out = rig.dir / "replay"
    result = wattif("replay", "--cluster", cluster, "--workload", trace, "--config", config, "--out", out)
    assert result.code == 0, result.err
    with (out / "pods.csv").open() as rows:
        return {row["name"]: row["node"] for row in csv.DictReader(rows)}


def test_each_pod_lands_on_the_very_node_that_replay_picks(rig):
    config, choose = shared("scenarios/energy-score.yaml"), random.Random(2).choice
    nodes, pods = list(fleet(choose)), list(workload(choose))
    expected = replayed(rig, config, nodes, pods)
    assert len(set(expected.values())) > 30

    rig.create_all(nodes)
    extender = start_stack(rig, config)
    live = {}
    changes = rig.api.watch("Pod")
    for pod in pods:
        name = rig.api.create(pod)["metadata"]["name"]
        for _, seen in changes:
            conditions = seen["status"].get("conditions")
            if seen["metadata"]["name"] == name and conditions:
                live[name] = seen["spec"].get("nodeName", conditions)
                break
    assert live == expected
    assert metric(extender, "request_seconds_count", verb="prioritize") == len(pods)


def test_the_extender_rides_out_an_api_server_restart_and_its_own_death_is_noticed(rig):
    rig.clear()
    rig.api.create(node_manifest("poor", labels={keys.ENERGY_SCORE: "10"}))
    extender = start_stack(
        rig, shared("scenarios/energy-score.yaml"), extender_flags=["--log-format", "json"]
    )
    started = len(extender.output())
    rig.restart_api_server()
    rig.api.create(node_manifest("rich", labels={keys.ENERGY_SCORE: "90"}))
    wait_for(lambda: metric(extender, "cache_objects", kind="Node") == 2, "the new node to be cached")
    assert metric(extender, "watch_failures_total", kind="Node") > 0
    rig.api.create(pod_manifest("probe", nodeSelector={keys.HOSTNAME: "rich"}))
    rig.wait_bound("probe")  # Now kube-scheduler has seen the node too.
    rig.api.create(pod_manifest("after"))
    assert rig.wait_bound("after") == "rich"

    assert extender.stop() == 0
    logged = [json.loads(line) for line in extender.output()[started:].splitlines()]
    assert any(line["level"] == "warning" and "cannot watch Node" in line["message"] for line in logged)
    rig.api.create(pod_manifest("unserved"))
    wait_refused(rig, "unserved", "connection refused")
    extender.start()
    assert rig.wait_bound("unserved") == "rich"
