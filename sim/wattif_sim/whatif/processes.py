"""Replays variants on this machine. Each has a process of its own, so that one crash loses one variant."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Generator
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from wattif.reading.text import read_from, rereadable
from wattif_sim.results.files import PARTIAL_PODS
from wattif_sim.whatif.study import Outcome, Study, Variant, attempt


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_processes(
    study: Study, variants: list[Variant], detailed: bool, jobs: int
) -> Generator[Outcome, None, None]:
    """Yields the outcomes as they come."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    # A worker has neither this process's stdin nor its pipes.
    copies = {path: Path(os.path.realpath(rereadable(path))) for path in study.files(variants)}
    waiting = variants[::-1]
    running: dict[Any, tuple[Variant, Any]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < jobs:
                variant, (ours, theirs) = waiting.pop(), context.Pipe(duplex=False)
                process = context.Process(
                    target=_work, args=(study, variant, detailed, copies, theirs), daemon=True
                )
                process.start()
                theirs.close()
                running[ours] = variant, process
            for pipe in wait(list(running)):
                yield _collect(pipe, *running.pop(pipe))
    finally:
        for variant, process in running.values():
            process.kill()
            process.join()
            if variant.out and variant.out.is_dir():
                (variant.out / PARTIAL_PODS).unlink(missing_ok=True)


def _work(study: Study, variant: Variant, detailed: bool, copies: dict[Path, Path], pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent hears Ctrl-C too, and ends this process.
    logging.disable(logging.WARNING)  # The parent has read the configs, and has warned once.
    sys.stdout = sys.stderr  # A plugin may print, and stdout is for the results.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    read_from(copies)
    pipe.send(attempt(study, variant, detailed))


def _end_with_parent() -> None:
    """A parent that is killed can't end its workers."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _collect(pipe: Any, variant: Variant, process: Any) -> Outcome:
    with pipe:
        try:
            outcome: Outcome | None = pipe.recv()
        except (EOFError, OSError):  # The second is a death in the middle of the message.
            outcome = None
    process.join()
    return outcome or Outcome(variant.name, error=f"its process ended with code {process.exitcode}")
