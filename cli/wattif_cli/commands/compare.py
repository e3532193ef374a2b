"""`wattif compare`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from wattif.config import load_config
from wattif.errors import WattifError
from wattif_cli import options
from wattif_cli.comparing import compare
from wattif_cli.printing import printing
from wattif_cli.reporting import check_outputs, save_report
from wattif_cli.study_options import Jobs, ReportFile, takes_study
from wattif_cli.tables import print_comparison
from wattif_sim.results.files import to_json
from wattif_sim.whatif.limits import Limit
from wattif_sim.whatif.study import Study, Variant


@takes_study
def command(
    study: Study,
    config: Annotated[
        list[Path],
        typer.Option(metavar="FILE", help="A scheduler config. Repeats; the first is the baseline."),
    ],
    fail_if: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LIMIT",
            help="Exit 1 if a figure passes a limit, such as 'wait_seconds.p95>300'. "
            "With a sign it is a change from the baseline, such as 'energy_kwh>+2%'. Repeats.",
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write each run's files to a folder in here.")
    ] = None,
    output: options.Output = options.Format.TABLE,
    report: ReportFile = None,
    jobs: Jobs = None,
) -> None:
    """Replay one workload under several configs, and show them side by side."""
    limits = [Limit.parse(text) for text in fail_if or ()]
    for path in config:
        load_config(path, study.plugins, study.skip_unknown_plugins, study.kube_version)
    variants = [
        Variant(name, path, out=out and out / name) for name, path in zip(_names(config), config, strict=True)
    ]
    check_outputs(study, variants, report)
    outcomes = compare(study, variants, report is not None, jobs)
    with printing():
        if output is options.Format.JSON:
            runs = [{"name": each.name, "summary": each.summary} for each in outcomes]
            sys.stdout.write(to_json({"runs": runs}))
        else:
            print_comparison(outcomes)
    if report:
        save_report(report, outcomes, study.files(variants))
    if breaches := [breach for limit in limits for breach in limit.breaches(outcomes)]:
        raise WattifError("\n  ".join(["--fail-if:", *breaches]))


def _names(paths: list[Path]) -> list[str]:
    """Each file's name without its endings, and numbered where that repeats."""
    names: list[str] = []
    for path in paths:
        stem = name = Path(path.name.removesuffix(".gz")).stem
        count = 1
        while name in names:
            count += 1
            name = f"{stem}-{count}"
        names.append(name)
    return names
