"""Replays variants side by side, for compare and demo."""

from contextlib import closing

from wattif.errors import InputError, WattifError
from wattif_cli.whatif.progress import progress
from wattif_sim.whatif.processes import in_processes, usable_cores
from wattif_sim.whatif.study import Outcome, Study, Variant


def compare(study: Study, variants: list[Variant], detailed: bool, jobs: int | None = None) -> list[Outcome]:
    """The outcomes in the variants' order. The first failure ends them all."""
    outcomes = {}
    coming = in_processes(study, variants, detailed, jobs or usable_cores())
    with closing(coming), progress("Replaying", len(variants)) as show:
        for outcome in coming:
            if outcome.error:
                raise (
                    InputError(outcome.error)
                    if outcome.bad_input
                    else WattifError(f"{outcome.name}: {outcome.error}")
                )
            outcomes[outcome.name] = outcome
            show(len(outcomes))
    return [outcomes[variant.name] for variant in variants]
