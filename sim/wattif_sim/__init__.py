"""The simulator: replays a workload through wattif's real plugins and admission, on a virtual clock.

The names here are its public API. To read the code, start at `replay` and `engine`.
"""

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
