"""Looks up power curves in a table of SPECpower results, for nodes that weren't measured."""

from collections.abc import Iterator, Mapping, Sequence

from wattif.api.node import Node
from wattif.energy.calibration.curves import Curves
from wattif.energy.calibration.specpower import Server, matching, median_curve
from wattif.errors import InputError
from wattif_cli.calibration.finding import Finding

SOURCE = "SPECpower"


def by_model(servers: Sequence[Server], name: str, model: str) -> Finding:
    results = matching(servers, model)
    first, cpus = results[0], sorted({each.cpu for each in results if each.cpu})
    note = f"{first.vendor} {first.model}".strip() + (f" with {' or '.join(cpus)}" if cpus else "")
    if len(results) > 1:
        note += f", the median of {len(results)} results"
    return Finding(name, SOURCE, Curves(median_curve(results)), notes=[note])


def by_label(servers: Sequence[Server], nodes: Mapping[str, Node], label: str) -> Iterator[Finding]:
    for name, node in nodes.items():
        if label not in node.labels:
            yield Finding(name, SOURCE, refusal=f"it has no label {label}")
            continue
        try:
            yield by_model(servers, name, node.labels[label])
        except InputError as error:
            yield Finding(name, SOURCE, refusal=str(error))
