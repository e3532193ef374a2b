"""The cluster of a seeded case: nodes, queues, priority classes, budgets, and what happens to the nodes."""

import random
from datetime import UTC, datetime
from typing import Any

Manifest = dict[str, Any]

START = datetime(2024, 3, 4, tzinfo=UTC)
GPU = "nvidia.com/gpu"
ZONE = "topology.kubernetes.io/zone"
APPS = ("red", "green", "blue")
PRIORITIES = {"low": 10, "medium": 100, "high": 1000, "polite": 500}
API_VERSIONS = {
    "Queue": "scheduling.wattif.dev/v1alpha1",
    "PodGroup": "scheduling.wattif.dev/v1alpha1",
    "PriorityClass": "scheduling.k8s.io/v1",
    "PodDisruptionBudget": "policy/v1",
    "Job": "batch/v1",
    "CronJob": "batch/v1",
    **dict.fromkeys(("Deployment", "StatefulSet", "DaemonSet"), "apps/v1"),
    **dict.fromkeys(("NodeGroup", "NodeEvents", "Simulation"), "sim.wattif.dev/v1alpha1"),
}


def manifest(kind: str, name: str, metadata: Manifest | None = None, **fields: Any) -> Manifest:
    header = {"apiVersion": API_VERSIONS.get(kind, "v1"), "kind": kind}
    return header | {"metadata": {"name": name, **(metadata or {})}, **fields}


class ClusterMaker:
    def __init__(self, rng: random.Random, features: set[str]) -> None:
        self._rng, self._features = rng, features
        self.objects: list[Manifest] = []
        self.nodes: list[str] = []
        self.cores = self.gpus = 0
        self.queues = [f"q{index}" for index in range(rng.randint(2, 5))]
        self._add_nodes()
        self._add_queues()
        self._add_priority_classes()
        self._add_settings()
        self.objects.append(manifest("Namespace", "team", {"labels": {"wattif.dev/queue": "q0"}}))
        if "budgets" in features:
            self._add_budgets()
        if "node-events" in features:
            self._add_node_events()

    def _node(self, cores: int, gpus: int) -> Manifest:
        rng = self._rng
        labels = {ZONE: rng.choice("abc"), "disk": rng.choice(["ssd", "hdd"])}
        labels["energy-score"] = str(rng.randint(0, 100))
        watts = {"wattif.dev/cpu-watts": f"{rng.randint(50, 150)},{rng.randint(200, 400)}"}
        room = {"cpu": str(cores), "memory": f"{4 * cores}Gi", "pods": rng.choice(["110", "110", "110", "5"])}
        if gpus:
            room[GPU], watts["wattif.dev/gpu-watts"] = str(gpus), f"25,{rng.randint(150, 300)}"
        node = {"metadata": {"labels": labels, "annotations": watts}, "status": {"allocatable": room}}
        if "selectors" in self._features and rng.random() < 0.2:
            effect = rng.choice(["NoSchedule", "NoSchedule", "PreferNoSchedule"])
            node["spec"] = {"taints": [{"key": "dedicated", "effect": effect}]}
        return node

    def _add_nodes(self) -> None:
        rng = self._rng
        for index in range(rng.randint(2, 4)):
            count, cores = rng.randint(1, 3), rng.choice([8, 8, 16])
            gpus = rng.choice([0, 4, 8]) if index else 4
            spec = {"count": count, "template": self._node(cores, gpus)}
            if "autoscaler" in self._features and index and (index == 1 or rng.random() < 0.5):
                limits = {"min": rng.randint(0, count), "max": count + rng.randint(1, 3)}
                spec["autoscale"] = limits | {"bootTime": rng.choice([0, 90, 300])}
            else:
                self.nodes += [f"n{index}-{number + 1}" for number in range(count)]
            self.objects.append(manifest("NodeGroup", f"n{index}", spec=spec))
            self.cores, self.gpus = self.cores + count * cores, self.gpus + count * gpus

    def _part_of_cluster(self, least: float, most: float) -> dict[str, str]:
        part = self._rng.uniform(least, most)
        cores = max(1, round(part * self.cores))
        amounts = {"cpu": str(cores), "memory": f"{4 * cores}Gi", GPU: str(max(1, round(part * self.gpus)))}
        names = self._rng.choice([["cpu"], [GPU], ["cpu", GPU], ["cpu", GPU], list(amounts)])
        return {name: amounts[name] for name in names}

    def _add_queues(self) -> None:
        rng = self._rng
        parents = {"root": "", "left": "root", "right": rng.choice(["", "root"])}
        if "tree" in self._features:
            for name, parent in parents.items():
                self._add_queue(name, parent, size=1.7)
        for name in self.queues:
            self._add_queue(
                name, rng.choice(["", *parents, "left"]) if "tree" in self._features else "", size=1
            )
        self._add_queue("default", "", size=0.5)

    def _add_queue(self, name: str, parent: str, size: float) -> None:
        rng = self._rng

        def has(feature: str, chance: float) -> bool:
            return feature in self._features and rng.random() < chance

        spec: Manifest = {
            "weight": rng.choice([1, 1, 2, 5]),
            "holdRoomAfter": rng.choice(["30s", "2m", "5m", "10m", "30m"]),
            "usageHalfLife": rng.choice(["10m", "1h", "24h"]),
            "requestNodes": rng.random() < 0.8,
        }
        queue = manifest("Queue", name, spec=spec)
        if parent:
            spec["parent"] = parent
        if has("deserved", 0.7):
            spec["deserved"] = self._part_of_cluster(0.15 * size, 0.55 * size)
        if has("capability", 0.5):
            spec["capability"] = self._part_of_cluster(0.3 * size, 0.7 * size)
            if rng.random() < 0.3:
                spec["capability"]["pods"] = str(rng.randint(3, 10))
            for resource in spec["capability"].keys() & spec.get("deserved", {}).keys():
                pair = spec["deserved"][resource], spec["capability"][resource]
                spec["deserved"][resource] = min(pair, key=lambda amount: int(amount.removesuffix("Gi")))
        if has("windows", 0.4):
            spec["windows"] = self._windows()
        if has("refusals", 0.3):
            spec |= rng.choice([{"state": "Closed"}, {"namespaces": ["default"]}, {"namespaces": ["team"]}])
        if name in self.queues and has("penalty", 0.7):
            self._penalise(name, spec)
        elif has("priorities", 0.25):
            spec["priorityClassName"] = rng.choice(list(PRIORITIES))
        if has("ledger", 0.6):
            ledger = {"version": 1, "at": START.timestamp() - 600, "usage": {"cpu": rng.randint(1000, 20000)}}
            queue["status"] = {"ledger": ledger | {"penalty": rng.choice([0, 80]) * ("penalty" in spec)}}
        self.objects.append(queue)

    def _windows(self) -> list[Manifest]:
        early = {"from": f"00:{self._rng.randint(5, 30):02}", "to": f"01:{self._rng.randint(0, 59):02}"}
        overnight = {"days": ["Sun"], "from": "22:00", "to": "01:40", "timeZone": "Europe/Berlin"}
        return self._rng.sample([early, overnight, {"from": "02:00", "to": "09:00"}, {"days": ["Tue"]}], 2)

    def _penalise(self, name: str, spec: Manifest) -> None:
        rng = self._rng
        self.objects.append(manifest("PriorityClass", f"class-{name}", value=rng.choice([100, 150, 1000])))
        spec["priorityClassName"] = f"class-{name}"
        spec["penalty"] = {
            "perRun": rng.choice([0, 10, 100]),
            "perResourceHour": rng.choice([{}, {GPU: 30}, {"cpu": 10, "memory": 1}]),
            "halfLife": rng.choice(["5m", "1h"]),
            "floor": rng.choice([0, 0, 50]),
            "recreate": rng.random() < 0.5,
            "minInterval": rng.choice(["10s", "3m"]),
            "recoveryStep": rng.choice([5, 25]),
        }

    def _add_priority_classes(self) -> None:
        default = "low" if "priorities" in self._features and self._rng.random() < 0.2 else None
        for name, value in PRIORITIES.items():
            policy = "Never" if name == "polite" else "PreemptLowerPriority"
            fields = {"value": value, "preemptionPolicy": policy, "globalDefault": name == default}
            self.objects.append(manifest("PriorityClass", name, **fields))

    def _add_settings(self) -> None:
        rng = self._rng
        spec: Manifest = {"start": START.isoformat(), "queueAll": "queue-all" in self._features}
        spec["autoscaler"] = {
            "expander": rng.choice(["least-waste", "random"]),
            "scaleDownAfter": rng.choice(["2m", "10m"]),
            "drain": rng.random() < 0.5,
        }
        if "carbon" in self._features:
            spec["carbon"] = {"series": "grid.csv", "forecast": rng.choice(["history", "perfect"])}
        if "delays" in self._features:
            spec["delays"] = {
                "apiToStorage": "50ms",
                "storageToScheduler": "1s",
                "apiToNode": rng.choice([1, 20]),
            }
            spec["schedulingPeriod"] = rng.choice([0, 10])
        self.objects.append(manifest("Simulation", "settings", spec=spec))

    def _add_budgets(self) -> None:
        limits = [{"maxUnavailable": 0}, {"maxUnavailable": 1}, {"minAvailable": 2}, {"minAvailable": "50%"}]
        for app in self._rng.sample(APPS, 2):
            spec = {"selector": {"matchLabels": {"app": app}}, **self._rng.choice(limits)}
            self.objects.append(manifest("PodDisruptionBudget", app, {"namespace": "default"}, spec=spec))

    def _add_node_events(self) -> None:
        rng, nodes, events = self._rng, list(self.nodes), []
        for number, at in enumerate(sorted(rng.sample(range(60, 5000, 30), rng.randint(2, 8)))):
            action = rng.choice(["add", "add", "fail", "fail", "remove", "cordon", "taint", "label"])
            if action == "add" or len(nodes) < 2:
                nodes.append(f"extra-{number}")
                template = self._node(rng.choice([8, 16, 32]), rng.choice([0, 8]))
                events.append({"at": at, "action": "add", "node": nodes[-1], "template": template})
                continue
            # A node gets one event and its undoing, so that no event can name a node that has gone.
            event = {"at": at, "action": action, "node": nodes.pop(rng.randrange(len(nodes)))}
            if action == "taint":
                event["taints"] = [{"key": "repair", "effect": rng.choice(["NoSchedule", "NoExecute"])}]
            elif action == "label":
                event["labels"] = {"disk": rng.choice(["ssd", "hdd", None])}
            events.append(event)
            if action in ("cordon", "taint"):
                events.append(event | {"at": at + rng.randint(30, 1500), "action": f"un{action}"})
        events.sort(key=lambda event: event["at"])
        self.objects.append(manifest("NodeEvents", "events", spec={"events": events}))
