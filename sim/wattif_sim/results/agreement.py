"""Words a replay's agreement with its recording, the same way in the terminal and in the report."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from wattif_sim.results.formatting import amount, duration, percent

Summary = Mapping[str, Any]

_AGAINST_RECORDED = (
    ("On the same node", "placements", "match_rate", percent),
    ("Started within 1 s", "starts", "within_1s_rate", percent),
    ("Both", "starts", "same_node_within_1s_rate", percent),
    ("Median difference in start", "starts", "median_error_seconds", duration),
    ("Worst difference in start", "starts", "max_error_seconds", duration),
)


def sentences(summary: Summary) -> Iterator[str]:
    recording = summary.get("recording")
    if not recording or not (compared := recording["placements"]["compared"]):
        return
    yield f"{recording['placements']['matched']:,} of {compared:,} pods on the same node"
    if (starts := recording.get("starts")) and starts["max_error_seconds"] is not None:
        median, worst = (duration(starts[f"{key}_error_seconds"]) for key in ("median", "max"))
        yield f"{starts['within_1s']:,} started within 1 s; median difference {median}, worst {worst}"


def rows(summaries: Sequence[Summary], most_queues: int, with_shares: bool = True) -> list[list[str]]:
    """Each row is a label, the recorded figure, and a cell for each replay. With no recording, none."""
    # A sweep's stored summaries may come from a release that gave only the placements.
    runs = [summary.get("recording") or {} for summary in summaries]
    table = []
    for label, part, key, text in _AGAINST_RECORDED if with_shares else ():
        table.append([label, "", *(_cell((run.get(part) or {}).get(key), text) for run in runs)])
    waits = [run.get("mean_wait_seconds") or {} for run in runs]
    pods = {name: pair["pods"] for run in reversed(waits) for name, pair in run.items()}
    for name in sorted(sorted(pods, key=lambda name: -pods[name])[:most_queues]):
        table.append(_side_by_side(f"Mean wait, queue {name}", [run.get(name) for run in waits], duration))
    table.append(_side_by_side("Evictions", [run.get("evictions") for run in runs], "{:,.0f}".format))
    energy = [run.get("energy_kwh") for run in runs]
    period = next((f" in {duration(each['seconds'])}" for each in energy if each), "")
    table.append(_side_by_side(f"Energy{period} (kWh)", energy, amount))
    return [row for row in table if any(row[1:])]


def _side_by_side(label: str, pairs: Sequence[Summary | None], text: Callable[[float], str]) -> list[str]:
    recorded = next((pair["recorded"] for pair in pairs if pair), None)
    return [label, _cell(recorded, text), *(_cell(pair["replayed"], text) if pair else "" for pair in pairs)]


def _cell(value: float | None, text: Callable[[float], str]) -> str:
    return "" if value is None else text(value)
