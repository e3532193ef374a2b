"""A cluster that one queue has filled and keeps a backlog for, and a neighbour queue with small pods."""

import itertools
import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from tests.builders import node_manifest
from tests.large_objects import container, extended
from tests.live.operator.scene import SYSTEM, Scene, is_gated
from tests.rig import ApiError

NODE_CORES, FILLER_CORES = 16, 12
ENDING_PODS = 3
SPECS = {
    "deserved": lambda nodes: {"deserved": {"cpu": NODE_CORES * nodes}},
    # About half of the backlog's pods would pass it, and then find no node.
    "and capability": lambda nodes: {
        "deserved": {"cpu": FILLER_CORES * nodes + 7},
        "capability": {"cpu": FILLER_CORES * nodes + 7},
    },
    "starving": lambda nodes: {
        "deserved": {"cpu": NODE_CORES * nodes},
        "capability": None,
        "holdRoomAfter": "1s",
    },
}
"""Changes to the spec of the backlog's queue, to be made in this order."""


class Crowd:
    def __init__(self, sandbox, nodes):
        self.sandbox, self.scene, self._nodes = sandbox, Scene(sandbox), nodes
        self._serials, self._waiting = itertools.count(), 0
        self._before = self._counts()
        scene = self.scene
        self.namespace = scene.new_namespace()
        sandbox.create_all(node_manifest(f"node-{i}", NODE_CORES, "64Gi") for i in range(nodes))
        scene.queue("crowd", **SPECS["deserved"](nodes))
        scene.queue("neighbour")
        sandbox.create_all(self._manifest(f"filler-{i}", cpu=FILLER_CORES) for i in range(nodes))
        scene.wait_queue("crowd", running=nodes)
        self.time_small_pod(ending=True)  # Whatever is compiled on first use is compiled here.

    def _manifest(self, name, queue="crowd", **rest):
        return self.scene.manifest(name, queue, namespace=self.namespace, **rest)

    def add_backlog(self, count):
        """Each fits an empty node only. None is smaller than another in both CPU and memory."""
        sizes = ((5000 + 5000 * i // count, 2 * count - i) for i in range(count))
        self.sandbox.create_all(
            self._manifest(f"waiting-{i}", cpu=f"{cpu}m", memory=f"{mib}Mi")
            for i, (cpu, mib) in enumerate(sizes)
        )
        self._wait_for_more(count)

    def add_wide_pods(self, resources):
        wide = {"containers": [container("main", extended(resources))]}
        self.sandbox.create_all(
            [
                self._manifest("wide-foreign", None, schedulerName="another", nodeName="node-0", **wide),
                self._manifest("wide-plain", None, **wide),
                self._manifest("wide-queued", **wide),
            ]
        )
        self._wait_for_more(1)

    def _wait_for_more(self, count):
        self._waiting += count
        self.scene.wait_queue("crowd", pending=self._waiting)

    def set_spec(self, spec_for):
        self.scene.set_queue("crowd", **spec_for(self._nodes))

    def time_small_pod(self, ending):
        """Seconds from asking for its creation to seeing it bound. With `ending`, pods end just before."""
        api, name = self.scene.api, f"small-{next(self._serials)}"
        enders = [f"{name}-ender-{i}" for i in range(ENDING_PODS if ending else 0)]
        for index, ender in enumerate(enders):
            api.create(self._manifest(ender, cpu="100m", nodeName=f"node-{index % self._nodes}"))
        for ender in enders:
            self.sandbox.wait_phase(ender, "Running", self.namespace)
        changes = api.watch("Pod", self.scene.namespace, fields=f"metadata.name={name}")

        def bound_at():
            next(pod for _, pod in changes if "nodeName" in pod["spec"])
            return time.perf_counter()

        pool = ThreadPoolExecutor(1)
        bound = pool.submit(bound_at)
        pool.shutdown(wait=False)
        for ender in enders:
            api.patch("Pod", ender, {"status": {"phase": "Succeeded"}}, self.namespace, "status")
        began = time.perf_counter()
        self.scene.pod(name, "neighbour", cpu="10m", memory="10Mi")
        seconds = bound.result(timeout=120) - began
        changes.close()
        self.sandbox.wait_phase(name, "Running", self.scene.namespace)
        return seconds

    def _counts(self):
        restarts = {"operator": "operator", "extender": "scheduler", "kube-scheduler": "scheduler"}
        counts = {
            f"restarts of the {name}": sum(
                pod.container(name).restarts for pod in self.sandbox.pods(component)
            )
            for name, component in restarts.items()
        }
        lease = self.scene.api.get("Lease", "wattif-operator", SYSTEM)["spec"]
        # A leader that takes its own Lease back makes no transition, so its log is read too.
        terms = self.sandbox.process("operator").output().count("leading as")
        return counts | {
            "transitions of the Lease": lease["leaseTransitions"],
            "new terms of the leader": terms,
        }

    def troubles(self):
        """Counts since the start, all of which should be 0."""
        return {name: count - self._before[name] for name, count in self._counts().items()}


class Prober(threading.Thread):
    """For a `with` block, it keeps calling the webhook, by a dry run, and both programs' probes."""

    def __init__(self, crowd):
        super().__init__()
        self.longest = {"webhook": 0.0, "probe": 0.0}
        """Seconds. A call that failed counts as infinite."""
        self._scene, self._ended = crowd.scene, threading.Event()
        self._servers = [crowd.sandbox.leader(each).local for each in ("operator", "scheduler")]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._ended.set()
        self.join()

    def run(self):
        while True:
            self._time("webhook", self._review)
            for server in self._servers:
                self._time("probe", server.get, "metrics", "/healthz")
            if self._ended.wait(0.1):
                return

    def _review(self):
        with suppress(ApiError):
            return is_gated(self._scene.api.create(self._scene.manifest("probe", "neighbour"), dryRun="All"))

    def _time(self, kind, call, *arguments):
        began = time.perf_counter()
        seconds = time.perf_counter() - began if call(*arguments) else math.inf
        self.longest[kind] = max(self.longest[kind], seconds)
