"""A replay's summary, for a person at a terminal."""

from collections.abc import Iterator, Mapping
from typing import Any

from rich.console import Console
from rich.table import Table

MAX_ROWS = 20


def duration(seconds: float) -> str:
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds:.3g} s"


def amount(value: float) -> str:
    return f"{value:,.1f}" if abs(value) >= 100 else f"{value:.4g}"


def print_summary(summary: Mapping[str, Any]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    figures = Table(show_header=False, box=None, pad_edge=False)
    for row in _figures(summary):
        figures.add_row(*row)
    console.print(figures)
    if summary["queues"]:
        console.print()
        console.print(_queues(summary["queues"]))
    if lines := list(_remarks(summary)):
        console.print("", *lines, sep="\n", soft_wrap=True)


def _figures(summary: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    counts = summary["pods"].items()
    shown = ("submitted", "completed", "unschedulable")
    yield "Pods", ", ".join(f"{count:,} {name}" for name, count in counts if count or name in shown)
    yield "Wait", ", ".join(f"{name} {duration(value)}" for name, value in summary["wait_seconds"].items())
    if summary["evictions"]:
        yield "Evictions", f"{summary['evictions']:,}"
    yield "Makespan", duration(summary["makespan_seconds"])
    shares = summary["utilization"].items()
    yield "Requested", ", ".join(f"{name} {share:.1%}" for name, share in shares if share is not None)
    if summary["energy_kwh"] is None:
        yield "Energy", "unknown: no node has power curves"
        return
    bound = amount(summary["energy_lower_bound_kwh"])
    yield "Energy", f"{amount(summary['energy_kwh'])} kWh, modelled; no placement could use under {bound}"
    yield "Peak power", f"{amount(summary['peak_watts'] / 1000)} kW"
    if summary.get("carbon_kg") is not None:
        yield "Carbon", f"{amount(summary['carbon_kg'])} kg CO2e"
    if summary["cost"] is not None:
        yield "Cost", f"{summary['cost']:,.2f}"


def _queues(queues: Mapping[str, Any]) -> Table:
    busiest = sorted(queues.items(), key=lambda item: -item[1]["completed"])[:MAX_ROWS]
    caption = f"and {len(queues) - MAX_ROWS} more in the JSON" if len(queues) > MAX_ROWS else None
    table = Table("Queue", box=None, pad_edge=False, caption=caption, caption_justify="left")
    for heading in ("Completed", "Mean wait", "p95 wait", "kWh above idle"):
        table.add_column(heading, justify="right")
    for name, queue in busiest:
        waits = (duration(queue["wait_seconds"][key]) for key in ("mean", "p95"))
        energy = "" if queue["energy_kwh"] is None else amount(queue["energy_kwh"])
        table.add_row(name, f"{queue['completed']:,}", *waits, energy)
    return table


def _remarks(summary: Mapping[str, Any]) -> Iterator[str]:
    verb = "Still waiting" if summary["pods"]["waiting"] else "Never ran"
    for group in summary["never_ran"][:MAX_ROWS]:
        yield f"{verb}: {group['pods']:,}, such as {group['examples'][0]}: {group['reason']}"
    for reason, count in summary["left_out"].items():
        yield f"Left out: {count:,}: {reason}"
    for feature, count in summary["unmodelled"].items():
        yield f"Not modelled: {feature} (pods: {count:,})"
    for note in summary["notes"]:
        yield f"Note: {note}"
