"""Watches for wattif's own pods as the real controllers create them, and runs each as a `LocalPod`."""

import threading

from wattif_sandbox.control_plane import ControlPlane
from wattif_sandbox.host import NAMESPACE, runs_on_host
from wattif_sandbox.local_pod import LocalPod


class PodRunner:
    def __init__(self, plane: ControlPlane) -> None:
        self._plane = plane
        self._pods: dict[str, LocalPod] = {}
        self._lock = threading.Lock()
        self._closed = False
        threading.Thread(target=self._follow, name="pod-runner", daemon=True).start()

    def pods(self, selector: dict[str, str] | None = None) -> list[LocalPod]:
        """The pods with these labels that have not gone yet, oldest first."""
        with self._lock:
            return [pod for pod in self._pods.values() if pod.is_alive() and pod.labelled(selector or {})]

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for pod in self._pods.values():
            pod.abandon()
        for pod in self._pods.values():
            pod.join()

    def _follow(self) -> None:
        for change, manifest in self._plane.api.watch("Pod", NAMESPACE):
            metadata = manifest["metadata"]
            with self._lock:
                if self._closed:
                    return
                if not runs_on_host(manifest):
                    continue
                if metadata["uid"] not in self._pods:
                    self._pods[metadata["uid"]] = LocalPod(self._plane, manifest)
                    self._pods[metadata["uid"]].start()
                pod = self._pods[metadata["uid"]]
            if change == "DELETED" or "deletionTimestamp" in metadata:
                pod.terminate(metadata.get("deletionGracePeriodSeconds", 0))
