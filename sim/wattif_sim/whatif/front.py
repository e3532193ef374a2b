"""The front of energy against wait, and the choice of one variant."""

from collections.abc import Sequence

from wattif.errors import InputError
from wattif_sim.whatif.study import Outcome
from wattif_sim.words import duration

SLACK = 0.01
"""How many pods happen to be waiting at some moment differs a little between any two policies."""


def costs(outcome: Outcome) -> tuple[float, float]:
    """Energy and p95 wait. Without power curves, node-hours stand in for energy."""
    summary = outcome.summary
    energy = summary["node_hours"] if summary["energy_kwh"] is None else summary["energy_kwh"]
    return energy, summary["wait_seconds"]["p95"]


def stranded(outcome: Outcome) -> int:
    """The pods that fit nowhere, that still waited at `--until`, or that were deleted while they waited."""
    summary = outcome.summary
    pods: dict[str, int] = summary["pods"]
    return pods["unschedulable"] + pods["waiting"] + int(summary["deleted_before_start"]["pods"])


def front(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Those that no other beats on both, least energy first.

    One that would save energy by not doing the work is left out.
    """
    kept: list[Outcome] = []
    for outcome in sorted(_doing_the_work(outcomes), key=costs):
        if not kept or costs(outcome)[1] < costs(kept[-1])[1] or costs(outcome) == costs(kept[-1]):
            kept.append(outcome)
    return kept


def _doing_the_work(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Waits count only the pods that started, so a variant that starts few can look best on both axes."""
    fewest = min(map(stranded, outcomes), default=0)
    near = [each for each in outcomes if stranded(each) <= fewest + SLACK * each.summary["pods"]["submitted"]]
    hopeless = min((each.summary["pods"]["unschedulable"] for each in near), default=0)
    return [each for each in near if each.summary["pods"]["unschedulable"] == hopeless]


def choose(outcomes: Sequence[Outcome], name: str | None, max_wait: float | None) -> Outcome:
    """By name, or else the least energy within `max_wait`, which defaults to the first outcome's wait."""
    if name is not None:
        by_name = {outcome.name: outcome for outcome in outcomes}
        if name not in by_name:
            raise InputError(f"--choose: the variant {name!r} failed")
        return by_name[name]
    best = front(outcomes)
    allowed = costs(outcomes[0])[1] if max_wait is None else max_wait
    within = [outcome for outcome in best if costs(outcome)[1] <= allowed]
    if not within and max_wait is not None:
        raise InputError(
            f"--max-wait: the shortest p95 wait of any variant is {duration(costs(best[-1])[1])}"
        )
    return within[0] if within else min(best, key=lambda outcome: costs(outcome)[1])
