"""A finished sweep, as the terminal, the JSON and the report show it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from wattif_sim.whatif.front import energy, front, is_metered, stranded, wait
from wattif_sim.whatif.study import Outcome, Variant


class Row(NamedTuple):
    variant: Variant
    energy: float
    wait_seconds: float
    never_ran: int
    mark: str


@dataclass(frozen=True)
class Sweep:
    variants: Sequence[Variant]
    outcomes: Sequence[Outcome]
    """One for each variant, the baseline's first."""
    chosen: Outcome

    @cached_property
    def finished(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if not outcome.error]

    @cached_property
    def front(self) -> list[Outcome]:
        return front(self.finished)

    @property
    def chosen_variant(self) -> Variant:
        return next(variant for variant in self.variants if variant.name == self.chosen.name)

    @property
    def compared(self) -> list[Outcome]:
        """The baseline and the chosen variant, or one alone if they are the same or the baseline failed."""
        baseline = self.outcomes[0]
        return [self.chosen] if baseline.error or baseline is self.chosen else [baseline, self.chosen]

    @cached_property
    def metered(self) -> bool:
        return is_metered(self.finished)

    @property
    def energy_heading(self) -> str:
        return "kWh" if self.metered else "Node-hours"

    def rows(self) -> list[Row]:
        """The variants that finished, least energy first."""
        marks = {outcome.name: "front" for outcome in self.front} | {self.chosen.name: "chosen"}
        rows = (
            Row(
                variant,
                energy(outcome, self.metered),
                wait(outcome),
                stranded(outcome),
                marks.get(outcome.name, ""),
            )
            for variant, outcome in zip(self.variants, self.outcomes, strict=True)
            if not outcome.error
        )
        return sorted(rows, key=lambda row: (row.energy, row.wait_seconds))

    def document(self) -> dict[str, object]:
        runs = [
            {
                "name": outcome.name,
                "changes": {change.key: change.value for change in variant.changes},
                "summary": outcome.summary or None,
                "error": outcome.error or None,
            }
            for variant, outcome in zip(self.variants, self.outcomes, strict=True)
        ]
        return {"runs": runs, "front": [outcome.name for outcome in self.front], "chosen": self.chosen.name}
