"""Replays a workload through the runtime on a virtual clock. These names are the public API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wattif_sim.replay import Result
    from wattif_sim.simulation import PodEvent, Simulation

__all__ = ["PodEvent", "Result", "Simulation"]


def __getattr__(name: str) -> Any:
    # Commands that only read files import this package too, and shouldn't load the engine.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("wattif_sim.simulation"), name)
