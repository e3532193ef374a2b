"""The answer, in a sentence."""

from collections.abc import Sequence
from dataclasses import replace

from wattif_sim.whatif.front import costs, front, stranded
from wattif_sim.whatif.study import Outcome
from wattif_sim.whatif.sweep import Sweep
from wattif_sim.words import amount, duration, percent

_SAME = 0.0005


def answer(outcomes: Sequence[Outcome]) -> str:
    """The first outcome is the baseline. Of the others, it speaks of the one that uses the least energy."""
    baseline = outcomes[0]
    if len(outcomes) == 1:
        return _alone(baseline)
    best = front(outcomes[1:])[0]
    more = stranded(best) - stranded(baseline)
    text = f"{_energy(best, baseline)}, and the p95 wait {_wait(costs(best)[1], costs(baseline)[1])}."
    if more:
        text += f" It starts {abs(more):,} {'fewer' if more > 0 else 'more'} of the pods."
    return text + _carbon(best, baseline)


def sweep_answer(sweep: Sweep, name: str) -> str:
    """`name` is what to call the chosen variant."""
    baseline, chosen = sweep.outcomes[0], sweep.chosen
    if baseline.error:
        return f"The baseline failed. {name}: {_alone(chosen)}"
    if chosen is baseline:
        return f"The baseline is chosen over every variant: {_alone(baseline)}"
    return answer([replace(baseline, name="the baseline"), replace(chosen, name=name)])


def _carbon(best: Outcome, baseline: Outcome) -> str:
    carbon, before = best.summary.get("carbon_kg"), baseline.summary.get("carbon_kg")
    if carbon is None or not before or abs(change := carbon / before - 1) < _SAME:
        return ""
    return f" Carbon {'falls' if change < 0 else 'rises'} by {percent(abs(change))}."


def _energy(best: Outcome, baseline: Outcome) -> str:
    energy, before = costs(best)[0], costs(baseline)[0]
    if best.summary["energy_kwh"] is None:
        hours = f"{amount(energy)} node-hours and {baseline.name} {amount(before)}"
        return f"The nodes have no power curves; {best.name} takes {hours}"
    change = energy / before - 1 if before else 0
    if abs(change) < _SAME:
        return f"{best.name} uses as much energy as {baseline.name} ({amount(energy)} kWh)"
    size = f"{percent(abs(change))} {'less' if change < 0 else 'more'}"
    return (
        f"{best.name} uses {size} energy than {baseline.name} ({amount(energy)} kWh against {amount(before)})"
    )


def _wait(seconds: float, before: float) -> str:
    if duration(seconds) == duration(before):
        return f"stays at {duration(seconds)}"
    return f"{'rises' if seconds > before else 'falls'} from {duration(before)} to {duration(seconds)}"


def _alone(outcome: Outcome) -> str:
    summary = outcome.summary
    pods, energy, bound = summary["pods"], summary["energy_kwh"], summary["energy_lower_bound_kwh"]
    text = f"{pods['completed']:,} of {pods['submitted']:,} pods completed"
    text += f", with a p95 wait of {duration(summary['wait_seconds']['p95'])}"
    if energy is not None:
        text += f", on {amount(energy)} kWh"
        text += f", {percent(max(0, energy / bound - 1))} above the lower bound" if bound else ""
    return f"{text}."
