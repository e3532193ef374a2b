"""Writes a command's `--report`."""

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from wattif_cli import main
from wattif_sim.whatif.study import Outcome


def save_report(
    path: Path,
    outcomes: Sequence[Outcome],
    inputs: Sequence[Path],
    notice: str = "",
    sweep: Sequence[Outcome] = (),
) -> None:
    from wattif_sim.report.page import Report, write_report

    command = shlex.join(["wattif", *main.ARGUMENTS.get()])
    write_report(Report(outcomes, command, inputs, notice, sweep), path)
    print(f"The report is in {path}", file=sys.stderr)
