"""The workload of a seeded case: lone pods, gangs, controllers and rows of a workload table."""

import copy
import random

from benchmarks.parity.seeded_cluster import APPS, GPU, PRIORITIES, ZONE, ClusterMaker, Manifest, manifest

QUEUE = "wattif.dev/queue"
POD_GROUP = "wattif.dev/pod-group"
MIN_MEMBER = "wattif.dev/min-member"
RUN_FOR = "wattif.dev/run-for"
HOSTNAME = "kubernetes.io/hostname"
HUGE_SIZES = [{"cpu": "14"}, {"cpu": "30"}, {"cpu": "12", GPU: "4"}]


class WorkloadMaker:
    def __init__(self, rng: random.Random, features: set[str], cluster: ClusterMaker) -> None:
        self._rng, self._features, self._cluster = rng, features, cluster
        self.objects: list[Manifest] = []
        self.table = [
            "name,submit,duration,cpu,memory,gpu,members,queue,priority,expected_duration,max_delay"
        ]
        self.deletions: list[tuple[int, str, str]] = []
        """When a user deletes which pod: seconds, namespace and name."""
        self.span_seconds = rng.choice([1800, 3600, 7200])
        # Few sizes make many pods alike, which admission treats as one class. A coarse clock makes ties.
        self._sizes = [self._size() for _ in range(rng.choice([2, 4, 12]))]
        self._tick_seconds = rng.choice([1, 10, 60])
        makers = [self._add_pod] * 3 + [self._add_gang] * 3 + [self._add_row] * 2
        if "controllers" in features:
            makers += [self._add_job] * 2
            self._add_services()
        if "residents" in features:
            self._add_residents()
        self._add_row("first-row", 0)
        self._add_pod("first-pod", 0)
        for number in range(rng.randint(20, 35) + cluster.cores // 4):
            rng.choice(makers)(f"w{number}", self._seconds(0, self.span_seconds))

    def _has(self, feature: str, chance: float) -> bool:
        return feature in self._features and self._rng.random() < chance

    def _seconds(self, least: int, most: int) -> int:
        return max(least, self._rng.randint(least, most) // self._tick_seconds * self._tick_seconds)

    def _run_seconds(self) -> int:
        return self._seconds(20, self._rng.choice([200, 1500, 1500, 5000]))

    def _estimate_seconds(self, run_seconds: int) -> int | str:
        return round(run_seconds * self._rng.choice([0.5, 1, 1, 1.5])) if self._has("estimates", 0.9) else ""

    def _size(self) -> dict[str, str]:
        rng = self._rng
        cores = rng.choice([1, 1, 2, 2, 3, 4, 4, 6, 8])
        size = {"cpu": str(cores), "memory": f"{cores * rng.choice([1, 2, 4])}Gi"}
        return size | ({GPU: str(rng.choice([1, 1, 2, 4]))} if rng.random() < 0.45 else {})

    def _queue(self) -> str:
        return self._rng.choice(self._cluster.queues * 8 + ["default", "undefined"])

    def _template(self, queue: str) -> Manifest:
        """A pod's metadata and spec. Without a queue, the pod is plain."""
        rng = self._rng
        size = rng.choice(self._sizes) if rng.random() < 0.98 else rng.choice(HUGE_SIZES)
        container = {"name": "main", "image": "work", "resources": {"requests": size, "limits": size}}
        spec: Manifest = {"containers": [container], "restartPolicy": "Never"}
        spec["schedulerName"] = "second-scheduler" if self._has("profiles", 0.4) else "energy-scheduler"
        labels = {"app": rng.choice(APPS)} | ({QUEUE: queue} if queue else {})
        template = {"metadata": {"labels": labels, "annotations": {}}, "spec": spec}
        self._set_run_time(template, self._run_seconds())
        if self._has("priorities", 0.6):
            spec["priorityClassName"] = rng.choice(list(PRIORITIES))
        elif self._has("penalty", 0.2):
            classes = [each for each in self._cluster.objects if each["kind"] == "PriorityClass"]
            spec["priorityClassName"] = rng.choice(classes)["metadata"]["name"]
        if self._has("carbon", 0.5):
            template["metadata"]["annotations"]["wattif.dev/max-delay"] = rng.choice(["20m", "2h", "6h"])
        if self._has("selectors", 0.25):
            spec["nodeSelector"] = rng.choice([{"disk": "ssd"}, {ZONE: "a"}, {"disk": "hdd"}])
        if self._has("selectors", 0.5):
            spec["tolerations"] = [{"key": "dedicated", "operator": "Exists"}]
        if self._has("affinity", 0.35):
            self._constrain(spec, labels["app"])
        return template

    def _set_run_time(self, template: Manifest, seconds: int) -> None:
        annotations = template["metadata"]["annotations"]
        annotations[RUN_FOR] = f"{seconds}s"
        if estimate := self._estimate_seconds(seconds):
            annotations["wattif.dev/expected-duration"] = f"{estimate}s"

    def _constrain(self, spec: Manifest, app: str) -> None:
        rng = self._rng
        selector = {"matchLabels": {"app": rng.choice([app, app, *APPS])}}
        term = {"labelSelector": selector, "topologyKey": rng.choice([HOSTNAME, ZONE])}
        match rng.choice(["podAffinity", "podAntiAffinity", "preferred", "spread", "port"]):
            case "spread":
                when = rng.choice(["DoNotSchedule", "DoNotSchedule", "ScheduleAnyway"])
                spec["topologySpreadConstraints"] = [term | {"maxSkew": 1, "whenUnsatisfiable": when}]
            case "port":
                spec["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 8080}]
            case "preferred":
                terms = [{"weight": 50, "podAffinityTerm": term}]
                spec["affinity"] = {"podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms}}
            case kind:
                spec["affinity"] = {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}

    def _submit(self, kind: str, name: str, at: int, body: Manifest, namespace: str = "default") -> None:
        body = copy.deepcopy(body)
        metadata = body.pop("metadata", {"annotations": {}}) | {"namespace": namespace}
        metadata["annotations"]["wattif.dev/submit-at"] = f"{at}s"
        self.objects.append(manifest(kind, name, metadata, **body))
        if kind == "Pod" and self._has("deletions", 0.1):
            self.deletions.append((at + self._seconds(1, 900), namespace, name))

    def _add_pod(self, name: str, at: int) -> None:
        """One pod, or a burst of like ones."""
        rng = self._rng
        by_namespace = rng.random() < 0.1
        template = self._template("" if by_namespace or self._has("plain", 0.45) else self._queue())
        if self._has("refusals", 0.05):
            template["spec"]["schedulingGates"] = [{"name": "example.com/approval"}]
        if self._has("penalty", 0.3):
            template["metadata"]["labels"]["workflows.argoproj.io/workflow"] = rng.choice(
                ["flow-1", "flow-2"]
            )
        if rng.random() < 0.02:
            del template["metadata"]["annotations"][RUN_FOR]
        for number in range(rng.choice([1, 1, 1, 2, 5])):
            self._submit("Pod", f"{name}-{number}", at, template, "team" if by_namespace else "default")

    def _join_group(self, name: str, min_member: int, queue: str) -> Manifest:
        """Makes the PodGroup, or leaves that to an annotation. Returns the metadata for the members."""
        rng, metadata = self._rng, {"labels": {POD_GROUP: name}, "annotations": {}}
        if rng.random() < 0.5:
            metadata["annotations"][MIN_MEMBER] = str(min_member)
        elif not self._has("refusals", 0.1):
            spec = {"minMember": min_member, "scheduleTimeoutSeconds": rng.choice([10, 60, 600])}
            options = {
                "queue": rng.choice([queue, self._queue()]),
                "minResources": {"cpu": str(rng.randint(2, self._cluster.cores // 2))},
                "ttlSecondsAfterFinished": rng.choice([0, 300]),
            }
            if "priorities" in self._features:
                options["priorityClassName"] = rng.choice(list(PRIORITIES))
            spec |= {key: value for key, value in options.items() if rng.random() < 0.25}
            self._cluster.objects.append(manifest("PodGroup", name, {"namespace": "default"}, spec=spec))
        return metadata

    def _member(self, queue: str, group: Manifest) -> Manifest:
        template = self._template(queue)
        for key, values in group.items():
            template["metadata"][key] |= values
        return template

    def _add_gang(self, name: str, at: int) -> None:
        rng, queue = self._rng, self._queue()
        min_member = rng.choice([1, 2, 2, 2, 3, 3, 4, 6])
        group = self._join_group(name, min_member, queue)
        unlike, late, uneven = (rng.random() < 0.3 for _ in range(3))
        # The group's name may be used again, while its first pods still run or long after.
        for run, begin in enumerate([at, at + self._seconds(100, 6000)][: rng.choice([1, 1, 1, 1, 2])]):
            template = self._member(queue, group)
            for number in range(min_member + rng.choice([0] * 12 + [1, 1, 2, 3, 4, -1])):
                if unlike and rng.random() < 0.5:
                    template = self._member(queue if rng.random() < 0.9 else self._queue(), group)
                if uneven:
                    self._set_run_time(template, self._run_seconds())
                delay = self._seconds(0, 600) if late and rng.random() < 0.5 else 0
                self._submit("Pod", f"{name}-{run}-{number}", begin + delay, template)

    def _add_row(self, name: str, at: int) -> None:
        rng = self._rng
        size, seconds = rng.choice(self._sizes), self._run_seconds()
        members, queue = (1, "") if self._has("plain", 0.3) else (rng.choice([1, 1, 2, 3, 5]), self._queue())
        priority = rng.choice([*PRIORITIES, 50]) if self._has("priorities", 0.6) else ""
        request = (size["cpu"], size["memory"], size.get(GPU, 0))
        times = (self._estimate_seconds(seconds), "3h" if self._has("carbon", 0.5) else "")
        self.table.append(",".join(map(str, (name, at, seconds, *request, members, queue, priority, *times))))

    def _add_job(self, name: str, at: int) -> None:
        rng, queue = self._rng, self._queue()
        parallelism = rng.randint(1, 4)
        spec = {"parallelism": parallelism, "completions": parallelism + rng.choice([0, 0, 1, parallelism])}
        spec |= {
            "backoffLimit": rng.choice([0, 2, 6]),
            "completionMode": rng.choice(["Indexed", "NonIndexed"]),
        }
        if rng.random() < 0.7:
            group = self._join_group(name, rng.choice([parallelism, max(1, parallelism - 1)]), queue)
            spec["template"] = self._member(queue, group)
        else:
            spec["template"] = self._template("" if self._has("plain", 0.5) else queue)
        if rng.random() < 0.5:
            rule = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}
            spec["podFailurePolicy"] = {"rules": [rule]}
        if rng.random() < 0.15:
            spec["activeDeadlineSeconds"] = self._seconds(100, 3000)
        if rng.random() < 0.12:
            # Runs end, or are cut off, well within the period. Otherwise they would pile up for days.
            spec["activeDeadlineSeconds"] = 1200
            schedule = {"schedule": "*/30 0-2 4 3 *", "concurrencyPolicy": rng.choice(["Allow", "Forbid"])}
            self._submit("CronJob", name, at, {"spec": schedule | {"jobTemplate": {"spec": spec}}})
            return
        self._submit("Job", name, at, {"spec": spec})
        if rng.random() < 0.25:
            again = copy.deepcopy(spec)
            if MIN_MEMBER in (annotations := again["template"]["metadata"]["annotations"]):
                annotations[MIN_MEMBER] = str(rng.randint(1, parallelism))
            self._submit("Job", f"{name}-again", at + self._seconds(0, 4000), {"spec": again})

    def _add_services(self) -> None:
        """Pods that never end, behind which no room is held."""
        rng = self._rng
        for kind in rng.sample(["Deployment", "StatefulSet", "DaemonSet"], rng.randint(0, 2)):
            name = kind.lower()
            template = self._template(rng.choice(["", self._queue()]))
            template["metadata"] = {"labels": template["metadata"]["labels"] | {"service": name}}
            template["spec"]["restartPolicy"] = "Always"
            spec = {"selector": {"matchLabels": {"service": name}}, "template": template}
            if kind == "DaemonSet":
                template["spec"]["containers"][0]["resources"] = {"requests": {"cpu": "100m"}}
            else:
                spec["replicas"] = rng.randint(1, 2)
            self._submit(kind, name, self._seconds(0, 600), {"spec": spec})

    def _add_residents(self) -> None:
        """Pods that run already at time 0."""
        rng = self._rng
        group = self._join_group("resident", 2, "q0")
        for node in rng.sample(self._cluster.nodes, min(4, len(self._cluster.nodes))):
            template = rng.choice(
                [self._template(""), self._template(self._queue()), self._member("q0", group)]
            )
            if rng.random() < 0.3:
                del template["metadata"]["annotations"][RUN_FOR]
            template["spec"]["containers"][0]["resources"] = {"requests": {"cpu": str(rng.randint(1, 4))}}
            body = {"spec": template["spec"] | {"nodeName": node}, "status": {"phase": "Running"}}
            self._cluster.objects.append(manifest("Pod", f"resident-{node}", template["metadata"], **body))
