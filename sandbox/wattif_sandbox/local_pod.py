"""Does a kubelet's work for one of wattif's own pods, in a thread of its own.

It binds the pod, mounts its volumes, runs its containers, reports its status and finishes its deletion.
"""

import json
import logging
import shutil
import threading
import time
from contextlib import suppress

from wattif.errors import WattifError
from wattif_kube import ApiError, Manifest
from wattif_kube.retry import Backoff, poll_blocking
from wattif_sandbox import pod_status
from wattif_sandbox.control_plane import ControlPlane
from wattif_sandbox.host import HOST
from wattif_sandbox.local_container import LocalContainer
from wattif_sandbox.localise import Localised
from wattif_sandbox.ports import LOOPBACK

ADDRESSES = "sandbox.wattif.dev/addresses"
"""The annotation that says where on this machine each named port of the pod is."""

_TICK_SECONDS = 0.1

log = logging.getLogger(__name__)


class LocalPod(threading.Thread):
    def __init__(self, plane: ControlPlane, pod: Manifest) -> None:
        super().__init__(name=pod["metadata"]["name"], daemon=True)
        self.manifest = pod
        self.local = Localised(plane, pod)
        policy = pod["spec"]["restartPolicy"]
        init_policy = "Never" if policy == "Never" else "OnFailure"
        self.inits = [
            LocalContainer(self.name, spec, init_policy, self.local)
            for spec in pod["spec"].get("initContainers", ())
        ]
        self.containers = [
            LocalContainer(self.name, spec, policy, self.local) for spec in pod["spec"]["containers"]
        ]
        self.problem: str | None = None
        """Why the pod can't be started or reported, if so."""
        self.paused = False
        """While set, containers that end are not started again."""
        self._plane = plane
        self._stopping = threading.Event()
        self._kill_at = float("inf")
        self._abandoned = False
        self._mounted = False
        self._since = pod_status.timestamp()
        self._reported: object = None

    @property
    def stopping(self) -> bool:
        return self._stopping.is_set()

    @property
    def ready(self) -> bool:
        return not self.stopping and all(container.ready for container in self.containers)

    def labelled(self, selector: dict[str, str]) -> bool:
        return bool(selector.items() <= self.manifest["metadata"].get("labels", {}).items())

    def container(self, name: str) -> LocalContainer:
        return next(each for each in self.inits + self.containers if each.spec["name"] == name)

    def addresses(self) -> dict[str, str]:
        ports = {name: self.local.port(name) for name in self.local.named_ports()}
        return {name: f"{LOOPBACK}:{port}" for name, port in ports.items() if port}

    def kill(self) -> None:
        """Kills the containers, as a crash of their node would, and pauses the pod."""
        self.paused = True
        for container in self.inits + self.containers:
            if container.process:
                container.process.kill()

    def terminate(self, grace_seconds: float) -> None:
        """Ends the containers and finishes the pod's deletion."""
        self._kill_at = min(self._kill_at, time.monotonic() + grace_seconds)
        self._stopping.set()

    def abandon(self) -> None:
        """Kills the containers, and tells the API server nothing."""
        self._abandoned = True
        self.terminate(0)

    def run(self) -> None:
        while not self.stopping:
            try:
                self._tend()
                self.problem = None
            except (WattifError, OSError) as error:
                if self.problem != str(error):
                    log.info("pod %s: %s", self.name, error)
                self.problem = str(error)
            self._stopping.wait(_TICK_SECONDS)
        self._stop_containers()
        self.local.release_ports()
        shutil.rmtree(self.local.dir, ignore_errors=True)
        poll_blocking(lambda: self._abandoned or self._finish_deletion(), Backoff.fixed(_TICK_SECONDS))

    def _tend(self) -> None:
        if not self._mounted:
            self._bind()
            self.local.mount_volumes()
            self._mounted = True
        waiting = [init for init in self.inits if init.final_exit_code != 0]
        for container in waiting[:1] or self.containers:
            if container.running or not self.paused:
                container.tend(self._plane.processes)
        self._report(self._phase())

    def _bind(self) -> None:
        namespace = self.manifest["metadata"]["namespace"]
        binding = {"metadata": {"name": self.name}, "target": {"name": HOST}}
        try:
            self._plane.api.request(
                "POST", self._plane.api.path("Pod", self.name, namespace, "binding"), binding
            )
        except ApiError as error:
            if error.status != 409:  # already bound
                raise

    def _phase(self) -> str:
        if any(init.final_exit_code for init in self.inits):
            return "Failed"
        codes = [container.final_exit_code for container in self.containers]
        if None not in codes:
            return "Failed" if any(codes) else "Succeeded"
        return "Running" if all(container.process for container in self.containers) else "Pending"

    def _report(self, phase: str) -> None:
        status = {
            "phase": phase,
            "startTime": self._since,
            "initContainerStatuses": [init.status() for init in self.inits],
            "containerStatuses": [container.status() for container in self.containers],
        }
        if status != self._reported:
            initialized = all(init.final_exit_code == 0 for init in self.inits)
            annotations = {ADDRESSES: json.dumps(self.addresses())}
            pod_status.write_status(
                self._plane.api, self.manifest, status, self.ready, initialized, annotations
            )
            self._reported = status

    def _stop_containers(self) -> None:
        containers, begun = self.inits + self.containers, time.monotonic()
        while time.monotonic() < self._kill_at and any(each.running for each in containers):
            for container in containers:
                container.wind_down(time.monotonic() - begun)
            time.sleep(_TICK_SECONDS / 2)
        self.kill()

    def _finish_deletion(self) -> bool:
        clean = all(each.process and each.process.exit_code == 0 for each in self.containers)
        with suppress(ApiError):
            self._report("Succeeded" if clean else "Failed")
        try:
            pod_status.finish_deletion(self._plane.api, self.manifest)
        except ApiError as error:
            return error.status == 409  # the name is another pod's by now
        return True
