"""The nodes and pods of `benchmarks.memory`, with as many labels, images and fields as real ones have.

Every pod has a label of its own, as a StatefulSet's do. That is the worst case for wattif's cache, which
stores the common parts of like pods once.
"""

import uuid

from tests.builders import node_manifest, pod_manifest
from wattif.api import keys
from wattif.api.types.custom import API_VERSION

WORKLOAD_PODS = 50
"""Pods come in workloads of this size. Every second one is a gang, and the others are StatefulSets."""


def full_node(index):
    """With the labels and image list that a kubelet reports."""
    labels = {keys.ENERGY_SCORE: str(index % 101), keys.ZONE: f"zone-{index % 3}"}
    labels |= {f"node.example.com/feature-{i}": "true" for i in range(15)}
    node = node_manifest(f"node-{index}", 64, "256Gi", labels=labels)
    node["status"]["images"] = [
        {
            "names": [f"example.com/team/app-{i}@sha256:{i:064}", f"example.com/team/app-{i}:v1"],
            "sizeBytes": 2**28,
        }
        for i in range(index % 7, index % 7 + 20)
    ]
    return node


def gang_names(pods):
    """The names of the gangs whose first pod's number is in this range."""
    return [f"app-{index // WORKLOAD_PODS}" for index in pods if index % (2 * WORKLOAD_PODS) == 0]


def pod_group(name, size=WORKLOAD_PODS):
    spec = {"minMember": size, "scheduleTimeoutSeconds": 3600}
    return {"apiVersion": API_VERSION, "kind": "PodGroup", "metadata": {"name": name}, "spec": spec}


def full_pod(index, nodes):
    number = index // WORKLOAD_PODS
    name, app, is_gang = f"pod-{index}", f"app-{number}", number % 2 == 0
    labels = {"app.kubernetes.io/name": app, "team": f"team-{number % 40}", "revision": f"{number:010x}"}
    labels |= {"pod-name": name} | ({keys.POD_GROUP: app, keys.QUEUE: keys.DEFAULT_QUEUE} if is_gang else {})
    annotations = {"checksum/config": f"{number:064x}", "prometheus.io/scrape": "true"}
    pod = pod_manifest(
        name,
        f"{100 + number % 500}m",
        labels=labels,
        annotations=annotations,
        nodeName=f"node-{index % nodes}",
        tolerations=[{"key": "dedicated", "value": "batch", "effect": "NoSchedule"}],
        volumes=[{"name": "config", "configMap": {"name": app}}],
        **({} if is_gang else _kept_apart(app)),
    )
    api_version, kind = ("batch/v1", "Job") if is_gang else ("apps/v1", "StatefulSet")
    owner = {"apiVersion": api_version, "kind": kind, "name": app, "uid": str(uuid.UUID(int=number))}
    pod["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    pod["spec"]["containers"][0] |= {
        "image": f"example.com/team/app-{number % 27}:v1",
        "env": [{"name": f"SETTING_{i}", "value": f"{app}-{i}"} for i in range(5)],
        "ports": [{"containerPort": 8080}],
        "volumeMounts": [{"name": "config", "mountPath": "/etc/app"}],
    }
    pod["spec"]["containers"].append(
        {"name": "logs", "image": "example.com/logs:v2", "resources": {"requests": {"cpu": "10m"}}}
    )
    return pod


def _kept_apart(app):
    own = {"labelSelector": {"matchLabels": {"app.kubernetes.io/name": app}}}
    spread = own | {"maxSkew": 1, "topologyKey": keys.ZONE, "whenUnsatisfiable": "ScheduleAnyway"}
    apart = {"requiredDuringSchedulingIgnoredDuringExecution": [own | {"topologyKey": keys.HOSTNAME}]}
    return {"topologySpreadConstraints": [spread], "affinity": {"podAntiAffinity": apart}}
