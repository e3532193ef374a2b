"""Replays variants on a Dask cluster. Its workers have wattif, and see the files at the same paths."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from wattif.errors import InputError, WattifError
from wattif_sim.whatif.study import Outcome, Study, Variant, attempt, digest

CONNECT_SECONDS = 15


def on_dask(address: str, study: Study, variants: list[Variant], detailed: bool) -> Iterator[Outcome]:
    """Yields the outcomes as they come. Dask gives a lost worker's variants to the others."""
    try:
        import distributed
    except ImportError as error:
        raise InputError("--dask needs Dask: pip install 'wattif[dask]'") from error
    dask: Any = distributed
    study = replace(
        study,
        cluster=_absolute(study.cluster),
        workload=_absolute(study.workload),
        series=_absolute(study.series),
        plugins=_absolute(study.plugins),
    )
    variants = [replace(variant, config=variant.config and variant.config.absolute()) for variant in variants]
    digests = {path: digest(path) for path in study.files(variants)}
    try:
        client = dask.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise WattifError(f"--dask {address}: can't reach a Dask scheduler: {error}") from error
    with client:
        if not client.nthreads():
            logging.warning("--dask %s: it has no workers yet; waiting for some", address)
        # Dask takes dataclasses among a task's arguments apart, and leaves a callable whole.
        tasks = (_Task(study, variant, detailed, digests) for variant in variants)
        names = {client.submit(task, pure=False): task.variant.name for task in tasks}
        for future in dask.as_completed(list(names), loop=client.loop):
            try:
                yield future.result()
            except Exception as error:
                yield Outcome(names[future], error=f"{type(error).__name__}: {error}")
            future.release()


def _absolute(paths: tuple[Path, ...]) -> tuple[Path, ...]:
    return tuple(path.absolute() for path in paths)


class _Task:
    def __init__(self, study: Study, variant: Variant, detailed: bool, digests: dict[Path, str]) -> None:
        self.variant = variant
        self._study = study
        self._detailed = detailed
        self._digests = digests
        self._version = version("wattif")

    def __call__(self) -> Outcome:
        if version("wattif") != self._version:
            raise WattifError(f"the worker has wattif {version('wattif')}, and not {self._version}")
        for path, expected in self._digests.items():
            if not path.is_file() or digest(path) != expected:
                raise WattifError(f"the worker doesn't have the same {path}")
        return attempt(self._study, self.variant, self._detailed)
