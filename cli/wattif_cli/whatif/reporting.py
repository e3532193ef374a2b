"""Writes a command's `--report`, and checks beforehand that no output would overwrite an input."""

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from wattif.errors import InputError
from wattif_cli.invocation import ARGUMENTS
from wattif_sim.results.files import RESULT_FILES
from wattif_sim.whatif.study import Outcome, Study, Variant
from wattif_sim.whatif.sweep import Sweep


def check_outputs(
    study: Study, variants: list[Variant], report: Path | None, others: Sequence[Path] = ()
) -> None:
    """Refuses now what would fail, or overwrite an input or a result, after the replays."""
    if report and report.is_dir():
        raise InputError(
            f"--report {report}: this is a folder; name a file, such as {report / 'report.html'}"
        )
    written = [variant.out / name for variant in variants if variant.out for name in RESULT_FILES]
    if report and report.resolve() in (path.resolve() for path in (*written, *others)):
        raise InputError(f"--report {report}: the results go there; name another file")
    inputs = [path for path in study.files(variants) if path.is_file()]
    for path in (*written, report):
        if path and path.is_file() and any(map(path.samefile, inputs)):
            raise InputError(f"{path}: this input would be overwritten; write the results elsewhere")


def save_report(
    path: Path,
    outcomes: Sequence[Outcome],
    inputs: Sequence[Path],
    notice: str = "",
    sweep: Sweep | None = None,
) -> None:
    from wattif_sim.report.page import Report, write_report

    command = shlex.join(["wattif", *ARGUMENTS.get()])
    write_report(Report(outcomes, command, inputs, notice, sweep), path)
    print(f"The report is in {path}", file=sys.stderr)
