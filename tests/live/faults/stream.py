"""The workload: Jobs that are gangs, in two penalised queues whose quotas are smaller than the cluster.

As with real gangs, no member ends until all are running. So a gang that is partly bound stays so.
"""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from tests.builders import node_manifest, pod_manifest
from tests.rig import ApiError
from wattif.api import keys
from wattif.api.types.custom import API_VERSION

NAMESPACE = "default"
QUEUES = ("red", "blue")
CLASS_VALUE = 1_000_000
TIMEOUT_SECONDS = 10
RUN_SECONDS = 0.1

_PENALTY = {"perRun": 10, "halfLife": "1000000h", "recreate": True, "minInterval": "0s", "recoveryStep": 1}


@dataclass(frozen=True)
class Submission:
    name: str
    queue: str
    size: int
    own_group: bool
    """Whether it brings a PodGroup. If not, the operator makes one."""


class Stream:
    def __init__(self, api):
        self._api = api
        self._pool = ThreadPoolExecutor(16)
        self._closed = threading.Event()
        self._ending = set()
        self.refusals = []
        """Writes of ours that were refused for good."""
        for index in range(3):
            api.create(node_manifest(f"node-{index}", cpu=4))
        api.create(_manifest(API_VERSION, "Queue", "both", spec={"capability": {"cpu": 7}}))
        for name in QUEUES:
            api.create(_manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=CLASS_VALUE))
            spec = {"parent": "both", "capability": {"cpu": 5}, "priorityClassName": name}
            api.create(_manifest(API_VERSION, "Queue", name, spec=spec | {"penalty": _PENALTY}))

    def close(self):
        self._closed.set()
        self._pool.shutdown(cancel_futures=True)

    def submit(self, submissions):
        for each in submissions:
            self._pool.submit(self._submit, each)

    def remove(self, submissions):
        for each in submissions:
            for kind in ("Job", "PodGroup"):
                self._pool.submit(self._insist, self._api.delete, kind, each.name, NAMESPACE)

    def end_whole_gangs(self, view):
        for gang in view.gangs().values():
            if gang.whole and all(pod["status"]["phase"] == "Running" for pod in gang.bound):
                for metadata in (pod["metadata"] for pod in gang.bound):
                    if metadata["uid"] not in self._ending and not self._closed.is_set():
                        self._ending.add(metadata["uid"])
                        self._pool.submit(self._end, metadata["name"])

    def _end(self, pod):
        self._closed.wait(RUN_SECONDS)
        self._insist(self._api.patch, "Pod", pod, {"status": {"phase": "Succeeded"}}, NAMESPACE, "status")

    def _submit(self, each):
        if each.own_group:
            spec = {"minMember": each.size, "queue": each.queue, "scheduleTimeoutSeconds": TIMEOUT_SECONDS}
            self._insist(self._api.create, _manifest(API_VERSION, "PodGroup", each.name, spec=spec))
        self._insist(self._api.create, job_manifest(each))

    def _insist(self, write, *arguments):
        """Tries again, as a user would, while the API server or the webhook is down."""
        while not self._closed.is_set():
            try:
                write(*arguments)
                return
            except ApiError as error:
                if error.status in (400, 422):
                    self.refusals.append(str(error))
                if error.status in (400, 404, 409, 422):
                    return
            self._closed.wait(0.2)


def job_manifest(each):
    labels = {keys.QUEUE: each.queue, keys.POD_GROUP: each.name}
    annotations = {} if each.own_group else {keys.MIN_MEMBER: str(each.size)}
    spec = {
        "completionMode": "Indexed",
        "completions": each.size,
        "parallelism": each.size,
        "backoffLimit": 0,
        "podFailurePolicy": {
            "rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]
        },
        "template": {
            "metadata": {"labels": labels, "annotations": annotations},
            "spec": pod_manifest("", restartPolicy="Never")["spec"],
        },
    }
    return _manifest("batch/v1", "Job", each.name, spec=spec)


def _manifest(api_version, kind, name, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}
