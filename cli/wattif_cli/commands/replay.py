"""`wattif replay`: runs a workload through the simulator."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from wattif_cli import options
from wattif_cli.printing import printing
from wattif_cli.whatif.options import OneConfig, ReportFile, only_config, takes_study
from wattif_cli.whatif.progress import progress
from wattif_cli.whatif.reporting import check_outputs, save_report
from wattif_sim.replay import Replay
from wattif_sim.results.details import Details
from wattif_sim.results.files import to_json
from wattif_sim.whatif.study import Outcome, Study, Variant

INSTANTS_PER_REDRAW = 2000


@takes_study
def command(
    study: Study,
    configs: OneConfig = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write summary.json, timeline.csv and pods.csv here.")
    ] = None,
    output: options.Output = options.OutputFormat.TABLE,
    report: ReportFile = None,
    verify: Annotated[
        bool,
        typer.Option(
            "--verify", help="Check each of the operator's decisions in a recording. Exits 1 on a difference."
        ),
    ] = False,
) -> None:
    """Replay a workload through a scheduler config, offline."""
    config = only_config(configs)
    if verify:
        from wattif_cli.whatif.verifying import verify_and_print

        verify_and_print(study, config, output, {"--out": out, "--report": report})
        return
    variant = Variant(config.stem if config else "replay", config, out=out)
    scenario = study.scenario()
    study = study.knowing(scenario)
    check_outputs(study, [variant], report)
    with (
        redirect_stdout(sys.stderr),  # A plugin may print, and stdout is for the results.
        Replay(scenario, study.config(variant, scenario), out, fast_path=True) as replay,
        progress("Replaying", scenario.job_count or None) as show,
    ):
        engine, details = replay.engine, Details(replay.collector) if report else None
        while replay.advance(study.until, INSTANTS_PER_REDRAW):
            show(engine.jobs_read * (1 - engine.pods.waiting / max(1, engine.pods.submitted)))
        result = replay.finish(study.until)
    with printing():
        if output is options.OutputFormat.JSON:
            sys.stdout.write(to_json(result.summary))
        else:
            from wattif_cli.whatif.tables import print_summary

            print_summary(result.summary)
    if report and details:
        outcome = Outcome(variant.name, result.summary, result.timeline, details.finish())
        save_report(report, [outcome], study.files([variant]))
