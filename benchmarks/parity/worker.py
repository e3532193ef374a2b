"""Replays cases with whichever wattif it imports. Its arguments are pairs of an input and an output folder.

It runs as a script under both checkouts, so it uses only the command line and the public Python API. One
process replays many cases, because starting Python takes longer than replaying a seeded workload.
"""

import contextlib
import io
import json
import runpy
import signal
import sys
import traceback
from functools import partial
from pathlib import Path
from typing import Any

from wattif import InputError
from wattif_sim import Simulation

SEEDED_CPU_LIMIT_SECONDS = 30


class EndlessReplay(BaseException):
    """Not an Exception, because wattif would report one that interrupts a plugin as that plugin's failure."""


def run_command(arguments: list[str], out: Path) -> None:
    sys.argv = ["wattif", *arguments, "--out", str(out)]
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            runpy.run_module("wattif_cli", run_name="__main__")
    except SystemExit as stop:
        if stop.code:
            raise RuntimeError(f"wattif exited with {stop.code}") from None


def run_simulation(case: dict[str, Any], out: Path) -> None:
    """Also writes events.csv, with the starts and stops that pods.csv leaves out, such as evictions."""
    simulation = Simulation(**case["simulation"], out=out)
    events = []

    def log(event: Any) -> None:
        pod = f"{event.pod.namespace}/{event.pod.name}"
        events.append(f"{event.time!r},{pod},{event.node},{event.outcome or 'started'}\n")

    def delete(namespace: str, name: str) -> None:
        with contextlib.suppress(InputError):  # The pod has ended already, or is yet to come.
            simulation.remove_pod(name, namespace)

    simulation.on_start(log)
    simulation.on_stop(log)
    for seconds, namespace, name in case["deletions"]:
        simulation.at(seconds, partial(delete, namespace, name))
    signal.setitimer(signal.ITIMER_VIRTUAL, SEEDED_CPU_LIMIT_SECONDS)
    try:
        simulation.run(case["until"])
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        (out / "events.csv").write_text("".join(events))


def give_up(*_: object) -> None:
    raise EndlessReplay(f"the replay did not end within {SEEDED_CPU_LIMIT_SECONDS} s of CPU time")


def main() -> None:
    signal.signal(signal.SIGVTALRM, give_up)
    folders = [Path(argument) for argument in sys.argv[1:]]
    for inputs, out in zip(folders[::2], folders[1::2], strict=True):
        case = json.loads((inputs / "case.json").read_text())
        out.mkdir(parents=True)
        try:
            with contextlib.chdir(inputs):
                run_command(case["command"], out) if "command" in case else run_simulation(case, out)
        except EndlessReplay:
            (out / "endless.txt").write_text(traceback.format_exc())
        except Exception:
            (out / "error.txt").write_text(traceback.format_exc())


if __name__ == "__main__":
    main()
