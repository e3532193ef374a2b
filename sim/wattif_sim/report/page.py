"""Puts the report together."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

import jinja2

from wattif.errors import InputError
from wattif.reading.text import rereadable
from wattif_sim import words
from wattif_sim.report import charts
from wattif_sim.report.answer import answer
from wattif_sim.whatif import figures, front
from wattif_sim.whatif.study import Outcome, digest

MAX_DETAILED_RUNS = 6
MAX_LISTED = 200


@dataclass(frozen=True)
class Report:
    outcomes: Sequence[Outcome]
    """The runs to show in full. The first is the baseline."""
    command: str
    inputs: Sequence[Path]
    notice: str = ""
    sweep: Sequence[Outcome] = field(default_factory=list)
    """All the variants of a sweep, whose chosen one is the last of `outcomes`."""


def write_report(report: Report, path: Path) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(duration=words.duration, amount=words.amount, percent=words.percent)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    finished = [outcome for outcome in report.sweep if not outcome.error]
    page = environment.get_template("report.html").render(
        report=report,
        answer=answer(report.outcomes),
        table=figures.table(report.outcomes),
        runs=report.outcomes[:MAX_DETAILED_RUNS],
        finished=finished,
        front=front.front(finished),
        costs=front.costs,
        charts=charts,
        stranded=front.stranded,
        unstarted={run.name: [group for _, group in words.unstarted(run.summary)] for run in report.outcomes},
        remarks=words.by_run({run.name: words.remarks(run.summary) for run in report.outcomes}),
        inputs=[(file.name, rereadable(file).stat().st_size, digest(file)[:12]) for file in report.inputs],
        most=MAX_LISTED,
        version=version("wattif"),
        plotly=files("plotly").joinpath("package_data/plotly.min.js").read_text(encoding="utf-8"),
    )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(page, encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(f"{path}: can't write the report there: {error.strerror}") from error
