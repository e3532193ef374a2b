"""A simulated kubelet for all nodes, in a process of its own. It runs no container, and only writes status.

A Node becomes Ready. A bound pod becomes Running, and Succeeded once its `wattif.dev/run-for` has
passed. A pod that is being deleted, or whose Node was deleted, is marked Failed and removed.
"""

import datetime
import logging
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from heapq import heappop, heappush
from pathlib import Path
from queue import Empty, SimpleQueue

from wattif.api import keys
from wattif.api.duration import parse_duration
from wattif.errors import InputError
from wattif_kube import ApiError, BlockingClient, Manifest
from wattif_kube.retry import Backoff, retry_blocking
from wattif_sandbox import pod_status
from wattif_sandbox.credentials import read_kubeconfig
from wattif_sandbox.host import runs_on_host

_DEFAULT_MAX_PODS = "110"
_KILLED = 143
_WRITE_BACKOFF = Backoff.fixed(0.5)
_OBJECT_GONE = (404, 409)
_INVALID = (400, 422)

log = logging.getLogger(__name__)


class Kubelet:
    """One thread follows the watches and the clock. Writes go to a pool, which retries them."""

    def __init__(self, api: BlockingClient) -> None:
        self._api = api
        self._events: SimpleQueue[tuple[str, str, Manifest]] = SimpleQueue()
        self._writers = ThreadPoolExecutor(8)
        self._running: dict[str, Manifest] = {}
        self._starting: dict[str, float] = {}
        self._ends: list[tuple[float, str]] = []

    def run(self) -> None:
        for kind, fields in (("Node", ""), ("Pod", "spec.nodeName!=")):
            threading.Thread(target=self._follow, args=(kind, fields), daemon=True).start()
        while True:
            while self._ends and self._ends[0][0] <= time.time():
                if pod := self._running.pop(heappop(self._ends)[1], None):
                    self._write(self._report, pod, "Succeeded")
            try:
                timeout = min(60, max(0, self._ends[0][0] - time.time())) if self._ends else None
                kind, change, item = self._events.get(timeout=timeout)
            except Empty:
                continue
            if kind == "Node":
                self._on_node(change, item)
            elif not runs_on_host(item):
                self._on_pod(change, item)

    def _follow(self, kind: str, fields: str) -> None:
        for change, item in self._api.watch(kind, fields=fields):
            self._events.put((kind, change, item))

    def _on_node(self, change: str, node: Manifest) -> None:
        if change == "ADDED":
            self._write(self._make_ready, node)
        elif change == "DELETED":
            self._write(self._remove_pods_of, node)

    def _on_pod(self, change: str, pod: Manifest) -> None:
        metadata, phase = pod["metadata"], pod["status"]["phase"]
        uid = metadata["uid"]
        if change == "DELETED" or "deletionTimestamp" in metadata or phase in pod_status.TERMINAL_PHASES:
            self._running.pop(uid, None)
            self._starting.pop(uid, None)
            # A pod that has ended and has no grace left waits only for its finalizers.
            unfinished = metadata.get("deletionGracePeriodSeconds") or phase not in pod_status.TERMINAL_PHASES
            if change != "DELETED" and unfinished:
                self._write(self._remove, pod)
        elif phase == "Pending" and uid not in self._starting:
            self._starting[uid] = time.time()
            self._write(self._start, pod)
        elif phase == "Running" and uid not in self._running:
            self._running[uid] = pod
            began = self._starting.pop(uid, None) or _start_seconds(pod)
            if isinstance(seconds := _run_seconds(pod), float):
                heappush(self._ends, (began + seconds, uid))

    def _write(self, write: Callable[..., None], *arguments: object) -> None:
        def until_done() -> None:
            try:
                retry_blocking(
                    lambda: write(*arguments),
                    _WRITE_BACKOFF,
                    on=ApiError,
                    when=lambda error: error.status not in _OBJECT_GONE + _INVALID,
                    before_retry=lambda error: log.warning("%s", error),
                )
            except ApiError as error:
                if error.status in _INVALID:
                    log.warning("%s", error)
            except Exception:  # The pool would swallow it.
                log.exception("a write failed")

        self._writers.submit(until_done)

    def _make_ready(self, node: Manifest) -> None:
        now = pod_status.timestamp()
        ready = {"type": "Ready", "status": "True", "reason": "KubeletReady"}
        status: Manifest = {"conditions": [ready | {"lastHeartbeatTime": now, "lastTransitionTime": now}]}
        if "pods" not in node["status"].get("allocatable", {}):
            status |= {room: {"pods": _DEFAULT_MAX_PODS} for room in ("capacity", "allocatable")}
        elif any(ready.items() <= condition.items() for condition in node["status"].get("conditions", ())):
            return
        self._api.patch("Node", node["metadata"]["name"], {"status": status}, subresource="status")

    def _remove_pods_of(self, node: Manifest) -> None:
        name = node["metadata"]["name"]
        pods = self._api.list("Pod", fields=f"spec.nodeName={name}")
        if pods and self._api.get("Node", name) is None:
            for pod in pods:
                self._write(self._remove, pod)

    def _start(self, pod: Manifest) -> None:
        if isinstance(error := _run_seconds(pod), InputError):
            self._report(pod, "Failed", reason="InvalidRunFor", message=f"{keys.RUN_FOR}: {error}")
        else:
            self._report(pod, "Running")

    def _remove(self, pod: Manifest) -> None:
        if pod["status"]["phase"] not in pod_status.TERMINAL_PHASES:
            self._report(pod, "Failed")
        pod_status.finish_deletion(self._api, pod)

    def _report(self, pod: Manifest, phase: str, **why: str) -> None:
        since, alive = pod["status"].get("startTime") or pod_status.timestamp(), phase == "Running"
        exit_code = 0 if phase == "Succeeded" else _KILLED
        state = pod_status.running(since) if alive else pod_status.terminated(exit_code, since)
        done = pod_status.terminated(0, since)
        status = {
            "phase": phase,
            "startTime": since,
            "initContainerStatuses": [
                pod_status.container_status(init, state if init.get("restartPolicy") else done, True)
                for init in pod["spec"].get("initContainers", ())
            ],
            "containerStatuses": [
                pod_status.container_status(container, state, alive)
                for container in pod["spec"]["containers"]
            ],
        }
        pod_status.write_status(self._api, pod, status | why, ready=alive)


def _run_seconds(pod: Manifest) -> float | InputError | None:
    text = pod["metadata"].get("annotations", {}).get(keys.RUN_FOR)
    try:
        return None if text is None else parse_duration(text)
    except InputError as error:
        return error


def _start_seconds(pod: Manifest) -> float:
    return datetime.datetime.fromisoformat(
        pod["status"].get("startTime") or pod_status.timestamp()
    ).timestamp()


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s")
    Kubelet(BlockingClient(read_kubeconfig(Path(sys.argv[1])))).run()
