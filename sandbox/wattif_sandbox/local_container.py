"""Runs one of wattif's own containers as a local process, and probes and restarts it as a kubelet would."""

import logging
import signal
import time

from wattif_kube import Manifest
from wattif_kube.retry import Backoff
from wattif_sandbox import pod_status
from wattif_sandbox.localise import Localised
from wattif_sandbox.processes import Process, ProcessGroup

# Far below a kubelet's 10 s to 5 min, so that a test needn't wait for them.
_RESTART = Backoff(first_seconds=0.25, longest_seconds=10.0, jitter=False)

log = logging.getLogger(__name__)


class _Probe:
    """An HTTP probe. While it fails it ignores its period, so that readiness is noticed quickly."""

    def __init__(self, spec: Manifest | None, local: Localised) -> None:
        self._spec = spec
        self._local = local
        self._passed_at: float | None = None
        self._begun_at: float | None = None

    def passes(self) -> bool:
        if self._spec is None:
            return True
        now = time.monotonic()
        self._begun_at = self._begun_at or now
        if self._passed_at is not None and now < self._passed_at + self._spec["periodSeconds"]:
            return True
        request = self._spec["httpGet"]
        secure = request["scheme"] == "HTTPS"
        answer = self._local.get(request["port"], request["path"], secure, self._spec["timeoutSeconds"])
        if passed := answer is not None:
            self._passed_at = now
        return passed

    def gave_up(self) -> bool:
        if self._spec is None or self.passes():
            return False
        patience: int = self._spec["periodSeconds"] * self._spec["failureThreshold"]
        return time.monotonic() > (self._passed_at or self._begun_at or 0) + patience


class LocalContainer:
    """It has no thread of its own. Its pod calls `tend` often, to start, probe or restart the process."""

    def __init__(self, pod_name: str, spec: Manifest, restart_policy: str, local: Localised) -> None:
        self.spec = spec
        self.name = f"{pod_name}.{spec['name']}"
        self.process: Process | None = None
        self.restarts = 0
        self.failures = 0
        """Exits with an error since it was last ready."""
        self._restart_policy = restart_policy
        self._local = local
        self._probed_ready = False
        self._ended: Manifest | None = None
        self._restart_at = 0.0
        self._asked_to_stop = False

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.exit_code is None

    @property
    def ready(self) -> bool:
        return self._probed_ready and self.running

    @property
    def final_exit_code(self) -> int | None:
        """Its exit code, once it has ended and won't be restarted."""
        code = None if self.process is None else self.process.exit_code
        final = self._restart_policy == "Never" or (self._restart_policy == "OnFailure" and code == 0)
        return code if final else None

    def tend(self, processes: ProcessGroup) -> None:
        if self.process is None:
            self.process = processes.start(
                self.name, self._local.command(self.spec), self._local.env(self.spec)
            )
            self._reset()
        elif self.process.exit_code is None:
            self._probe(self.process)
        elif self._ended is None:
            self._note_exit(self.process.exit_code)
        elif self.final_exit_code is None and time.monotonic() >= self._restart_at:
            self._reset()
            self.restarts += 1
            self.process.start()

    def wind_down(self, seconds: float) -> None:
        """`seconds` have passed since the pod's deletion. SIGTERM comes once, after any preStop sleep."""
        delay = self.spec.get("lifecycle", {}).get("preStop", {}).get("sleep", {}).get("seconds", 0)
        if self.process and seconds >= delay and not self._asked_to_stop:
            self._asked_to_stop = True
            self.process.signal(signal.SIGTERM)

    def status(self) -> Manifest:
        if self.process is None:
            return pod_status.container_status(self.spec, {"waiting": {"reason": "PodInitializing"}}, False)
        code = self.process.exit_code
        state = pod_status.running(self._since) if code is None else self._ended or self._terminated(code)
        status = pod_status.container_status(self.spec, state, self.ready, self.restarts)
        return status | {"containerID": f"process://{self.process.pid}"}

    def _reset(self) -> None:
        self._since = pod_status.timestamp()
        self._started = self._probed_ready = False
        self._ended = None
        self._startup, self._liveness, self._readiness = (
            _Probe(self.spec.get(f"{kind}Probe"), self._local)
            for kind in ("startup", "liveness", "readiness")
        )

    def _probe(self, process: Process) -> None:
        self._started = self._started or self._startup.passes()
        if (self._liveness if self._started else self._startup).gave_up():
            log.warning("%s failed its %s probe", self.name, "liveness" if self._started else "startup")
            process.kill()
        elif self._started and self._readiness.passes():
            self._probed_ready = True
            self.failures = 0 if "readinessProbe" in self.spec else self.failures
        elif self._started and self._readiness.gave_up():
            self._probed_ready = False

    def _note_exit(self, code: int) -> None:
        self._ended = self._terminated(code)
        self._restart_at = time.monotonic() + _RESTART.seconds_after(self.failures + 1)
        if self.final_exit_code != 0:
            self.failures += 1
            log.warning("%s exited with code %d", self.name, code)

    def _terminated(self, code: int) -> Manifest:
        return pod_status.terminated(code if code >= 0 else 128 - code, self._since)
