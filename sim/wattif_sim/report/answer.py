"""The answer, in a sentence."""

from collections.abc import Sequence

from wattif_sim.whatif.front import costs, front
from wattif_sim.whatif.study import Outcome
from wattif_sim.words import amount, duration, percent

_SAME = 0.0005


def answer(outcomes: Sequence[Outcome]) -> str:
    """The first outcome is the baseline. Of the others, it speaks of the one that uses the least energy."""
    baseline = outcomes[0]
    if len(outcomes) == 1:
        return _alone(baseline)
    best = front(outcomes[1:])[0]
    (energy, wait), (energy_before, wait_before) = costs(best), costs(baseline)
    unit = "node-hours" if best.summary["energy_kwh"] is None else "kWh"
    change = energy / energy_before - 1 if energy_before else 0
    if best.summary["energy_kwh"] is None:
        first = f"With no power curves the energy is unknown; against {baseline.name}, {best.name} runs {amount(energy)} {unit} instead of {amount(energy_before)}"
    elif abs(change) < _SAME:
        first = f"{best.name} uses as much energy as {baseline.name} ({amount(energy)} {unit})"
    else:
        direction = "less" if change < 0 else "more"
        sizes = f"{amount(energy)} {unit} against {amount(energy_before)}"
        first = f"{best.name} uses {percent(abs(change))} {direction} energy than {baseline.name} ({sizes})"
    if duration(wait) == duration(wait_before):
        second = f"the p95 wait stays at {duration(wait)}"
    else:
        second = f"the p95 wait {'rises' if wait > wait_before else 'falls'} from {duration(wait_before)} to {duration(wait)}"
    stranded = best.summary["pods"]["unschedulable"] - baseline.summary["pods"]["unschedulable"]
    return f"{first}, and {second}" + (
        f", but {stranded:,} more of the pods never run." if stranded > 0 else "."
    )


def _alone(outcome: Outcome) -> str:
    summary = outcome.summary
    pods, energy, bound = summary["pods"], summary["energy_kwh"], summary["energy_lower_bound_kwh"]
    text = f"{pods['completed']:,} of {pods['submitted']:,} pods completed, with a p95 wait of {duration(summary['wait_seconds']['p95'])}"
    if energy is not None:
        text += f", on {amount(energy)} kWh"
        text += f", {percent(max(0, energy / bound - 1))} above the lower bound" if bound else ""
    return f"{text}."
