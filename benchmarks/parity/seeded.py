"""Makes a small cluster and a workload that overloads it, from a seed.

Each seed turns on a random subset of the features. With all of them in every seed, one feature would often
hide another: a closed queue never reclaims, and an autoscaler leaves no reason to hold room.
"""

import json
import random
from datetime import timedelta
from typing import Any

from benchmarks.parity.cases import Case, manifest_list
from benchmarks.parity.seeded_cluster import START, ClusterMaker
from benchmarks.parity.seeded_workload import WorkloadMaker

FEATURE_CHANCES = {
    "tree": 0.5,
    "deserved": 0.75,
    "capability": 0.4,
    "priorities": 0.65,
    "penalty": 0.35,
    "ledger": 0.2,
    "windows": 0.2,
    "refusals": 0.2,
    "estimates": 0.65,
    "plain": 0.5,
    "queue-all": 0.1,
    "selectors": 0.5,
    "affinity": 0.3,
    "budgets": 0.3,
    "residents": 0.3,
    "node-events": 0.45,
    "autoscaler": 0.25,
    "carbon": 0.15,
    "controllers": 0.5,
    "deletions": 0.4,
    "delays": 0.15,
    "plugins": 0.2,
    "profiles": 0.15,
    "cut-short": 0.25,
}
NEVER = "10000h"

ADMISSION_PLUGINS = """
from wattif.admission import CheckPlugin, OrderPlugin, Wait


class ShortestFirst(OrderPlugin):
    def rank(self, group):
        return group.expected_seconds or 1e9


class FewestCoresFirst(OrderPlugin):
    def rank_queue(self, standing, moment):
        return standing.allocated.get("cpu", 0) // 8000 + standing.penalty // 100


class GangsInFirstHalf(CheckPlugin):
    def check(self, group, moment):
        past = moment.timestamp % 600
        if len(group.pods) > 1 and past >= 300:
            return Wait("gangs start in the first half of ten minutes", until=moment.now + 600 - past)
        return None


class NotWhenCrowded(CheckPlugin):
    def check(self, group, moment):
        if group.queue.name == "q1" and sum(map(len, moment.nodes.pods())) > 10:
            return Wait("the cluster is crowded")
        return None
"""


def seeded_case(seed: int, without: str = "") -> Case:
    """`without` is `deserved` or `holdRoomAfter`: the same case, with that switched off in every Queue."""
    rng = random.Random(seed)
    features = {name for name, chance in FEATURE_CHANCES.items() if rng.random() < chance}
    cluster = ClusterMaker(rng, features)
    workload = WorkloadMaker(rng, features, cluster)
    for queue in (each["spec"] for each in cluster.objects if each["kind"] == "Queue"):
        if without == "deserved":
            queue.pop("deserved", None)
        elif without == "holdRoomAfter":
            queue["holdRoomAfter"] = NEVER
    files = {
        "cluster.json": manifest_list(cluster.objects),
        "workload.json": manifest_list(workload.objects),
        "jobs.csv": "\n".join(workload.table) + "\n",
        "config.json": json.dumps(_scheduler_config(rng, features), indent=1),
        "grid.csv": _carbon_series(rng),
        "plugins.py": ADMISSION_PLUGINS,
    }
    simulation = {
        "cluster": "cluster.json",
        "workload": ["workload.json", "jobs.csv"],
        "config": "config.json",
        "plugins": ["plugins.py"] if "plugins" in features else [],
    }
    until = (
        rng.randint(workload.span_seconds // 2, workload.span_seconds) if "cut-short" in features else None
    )
    if until is None and any(each["kind"] == "CronJob" for each in workload.objects):
        until = "30h"  # A CronJob keeps a replay alive for as long as any pod waits.
    case = {"features": sorted(features), "simulation": simulation, "deletions": workload.deletions}
    files["case.json"] = json.dumps(case | {"until": until}, indent=1)
    return Case(f"seed-{seed}-without-{without}" if without else f"seed-{seed}", files)


def _scheduler_config(rng: random.Random, features: set[str]) -> dict[str, Any]:
    profiles = []
    for name in ["energy-scheduler", "second-scheduler"][: 1 + ("profiles" in features)]:
        score = rng.choice(
            [[], [{"name": "EnergyScore", "weight": 2}], [{"name": "MarginalPower", "weight": 20}]]
        )
        strategy = {"type": rng.choice(["LeastAllocated", "MostAllocated"])}
        profile = {
            "schedulerName": name,
            "plugins": {"score": {"enabled": score}},
            "pluginConfig": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": strategy}}],
        }
        if "plugins" in features:
            names = ["ShortestFirst", "FewestCoresFirst", "GangsInFirstHalf", "NotWhenCrowded"]
            profile["plugins"]["multiPoint"] = {"enabled": [{"name": each} for each in rng.sample(names, 2)]}
        profiles.append(profile)
    header = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    return header | {"profiles": profiles}


def _carbon_series(rng: random.Random) -> str:
    """Hourly, from two days before the replay, which gives the forecast a history."""
    day = [rng.randint(100, 500) for _ in range(24)]
    rows = [
        f"{START + timedelta(hours=hour):%Y-%m-%d %H:%M},{day[hour % 24] + rng.randint(-40, 40)}\n"
        for hour in range(-48, 48)
    ]
    return "time,carbon intensity\n" + "".join(rows)
