"""Prints a calibration's results, as text or as JSON."""

import json
from collections.abc import Iterator

from wattif_cli.calibration.finding import Finding
from wattif_cli.calibration.run import Calibration

FORMAT_VERSION = 1


def as_json(calibration: Calibration) -> str:
    nodes = [finding.as_json() for finding in calibration.findings]
    document = {
        "version": FORMAT_VERSION,
        "nodes": nodes,
        "applied": calibration.applied,
        "notes": calibration.notes,
    }
    return json.dumps(document, indent=2)


def as_text(calibration: Calibration) -> str:
    lines = [line for finding in calibration.findings for line in _lines(finding)]
    lines += [f"Note: {note}" for note in calibration.notes]
    if calibration.applied:
        lines.append(f"Wrote to {len(calibration.applied)} of {len(calibration.findings)} nodes.")
    return "\n".join(lines)


def _lines(finding: Finding) -> Iterator[str]:
    if finding.curves is None:
        yield f"{finding.name}: refused: {finding.refusal}"
    elif fit := finding.fit:
        yield (
            f"{finding.name}: {finding.source} watts, error {fit.error_watts:.1f} W ({fit.error_share:.1%}), "
            f"load {fit.load_range[0]:.0%} to {fit.load_range[1]:.0%}, {fit.samples:,} samples"
            + (f", outliers: {fit.outliers:,}" if fit.outliers else "")
        )
    else:
        yield f"{finding.name}: from {finding.source}"
    for kind, values in finding.metadata.items():
        for key, value in values.items():
            yield f"  {kind.removesuffix('s'):<10}  {key}={value}"
    for note in finding.notes:
        yield f"  {'note':<10}  {note}"
