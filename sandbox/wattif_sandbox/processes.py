"""Starts child processes that can't outlive their parent.

They all join the process group of a guardian: a shell that reads from a pipe, and kills its group when
the pipe closes. That happens however the parent ends, SIGKILL included, and it takes grandchildren too.
A group of their own also keeps the terminal's Ctrl-C from them, so the parent can stop them in order.
"""

import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from wattif.errors import WattifError
from wattif_sandbox.waiting import wait_for

_GUARDIAN = """trap '' HUP INT TERM; read -r line; /bin/rm -rf -- "$@"; kill -s KILL 0"""


class Process:
    """A command that can be started, stopped and started again. Its output is appended to `log`."""

    def __init__(
        self, name: str, command: Sequence[object], env: Mapping[str, str], log: Path, group: int
    ) -> None:
        self.name = name
        self.command = [str(word) for word in command]
        self.log = log
        self._env = env
        self._group = group
        self.start()

    def start(self) -> None:
        with self.log.open("ab") as output:
            self._child = subprocess.Popen(
                self.command,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                process_group=self._group,
            )

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def exit_code(self) -> int | None:
        """None while it runs; negative for the signal that ended it."""
        return self._child.poll()

    def signal(self, number: int) -> None:
        self._child.send_signal(number)

    def wait(self, timeout: float | None = None) -> int:
        return self._child.wait(timeout)

    def kill(self) -> int:
        self._child.kill()
        return self.wait()

    def stop(self, grace_seconds: float = 30) -> int:
        self.signal(signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            return self.wait(grace_seconds)
        return self.kill()

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def tail(self, lines: int = 30) -> str:
        with self.log.open("rb") as log:
            log.seek(max(0, self.log.stat().st_size - 500 * lines))
            return "\n".join(log.read().decode(errors="replace").splitlines()[-lines:])

    def wait_until(self, ready: Callable[[], object], timeout: float = 120) -> None:
        """Waits for `ready`, but fails at once, with the end of the log, if the process exits."""

        def is_ready() -> bool:
            if self.exit_code is not None:
                raise WattifError(f"{self.name} exited with code {self.exit_code}:\n{self.tail()}")
            return bool(ready())

        wait_for(is_ready, f"{self.name} to be ready (see {self.log})", timeout)


class ProcessGroup:
    """Starts processes, with their logs in one folder, and ends them all when it is closed.

    If this process dies without closing it, the guardian also removes the paths in `scratch`.
    """

    def __init__(self, logs: Path, scratch: Sequence[Path] = ()) -> None:
        logs.mkdir(parents=True, exist_ok=True)
        self.logs = logs
        self.by_name: dict[str, Process] = {}
        self._guardian = subprocess.Popen(
            ["/bin/sh", "-c", _GUARDIAN, "wattif-guardian", *scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )

    def start(self, name: str, command: Sequence[object], env: Mapping[str, str] | None = None) -> Process:
        """`env` is added to this process's own. A process of the same name is killed first."""
        if name in self.by_name:
            self.by_name[name].kill()
        log = self.logs / f"{name}.log"
        process = Process(name, command, {**os.environ, **(env or {})}, log, self._guardian.pid)
        self.by_name[name] = process
        return process

    def close(self) -> None:
        for process in reversed(list(self.by_name.values())):
            process.kill()
        if self._guardian.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._guardian.pid, signal.SIGKILL)
            self._guardian.communicate()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
