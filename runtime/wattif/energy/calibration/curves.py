"""A node's power curves, as they are written onto it, and the `energy-score` that follows from them."""

from collections.abc import Mapping
from dataclasses import dataclass

from wattif.api import keys
from wattif.energy.power import Power
from wattif.framework.interface import MAX_SCORE


@dataclass(frozen=True)
class Curves:
    host_watts: tuple[float, ...]
    card_watts: tuple[float, float] | None = None

    @property
    def annotations(self) -> dict[str, str]:
        curves = {keys.CPU_WATTS: self.host_watts, keys.GPU_WATTS: self.card_watts}
        return {
            key: ",".join(f"{round(each, 1):g}" for each in watts) for key, watts in curves.items() if watts
        }


def energy_scores(powers: Mapping[str, Power]) -> dict[str, int]:
    """100 for the node that needs the fewest watts for a unit at full load, and less in proportion.

    The unit is a card, or a core on a node without cards. Each kind is ranked on its own.
    """
    costs: dict[bool, dict[str, float]] = {False: {}, True: {}}
    for name, power in powers.items():
        full = power.host_watts[-1] + power.cards * power.card_busy_watts
        if full > 0 and (units := power.cards or power.millicores):
            costs[power.cards > 0][name] = full / units
    least = {kind: min(found.values(), default=0) for kind, found in costs.items()}
    return {
        name: round(MAX_SCORE * least[kind] / cost)
        for kind, found in costs.items()
        for name, cost in found.items()
    }
