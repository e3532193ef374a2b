"""`wattif replay`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from wattif.config import load_config
from wattif_cli import options, replay_options
from wattif_sim.inputs import WorkloadOptions, load_scenario
from wattif_sim.replay import Replay
from wattif_sim.results.files import to_json

INSTANTS_PER_REDRAW = 2000


def command(
    workload: replay_options.WorkloadFiles,
    cluster: replay_options.ClusterFiles = None,
    config: options.ConfigFile = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write summary.json, timeline.csv and pods.csv here.")
    ] = None,
    output: options.Output = options.Format.TABLE,
    until: replay_options.Until = None,
    queue_all: replay_options.QueueAll = False,
    plugin: options.PluginFiles = None,
    skip_unknown_plugins: options.SkipUnknownPlugins = False,
    kube_version: options.KubeVersion = None,
    format: replay_options.WorkloadFormat = None,
    speedup: replay_options.Speedup = 1,
    scale: replay_options.Scale = 1,
    max_pods: replay_options.MaxPods = None,
    cpu_per_gpu: replay_options.CpuPerGpu = WorkloadOptions.cpu_per_gpu,
    memory_per_gpu: replay_options.MemoryPerGpu = WorkloadOptions.memory_per_gpu,
    expected_duration: replay_options.ExpectedDuration = None,
    max_delay: replay_options.MaxDelay = None,
) -> None:
    """Replay a workload through a scheduler config, offline."""
    end = replay_options.until_seconds(until)
    loaded = load_config(config, plugin, skip_unknown_plugins, kube_version)
    shaping = WorkloadOptions(
        format=format,
        cpu_per_gpu=cpu_per_gpu,
        memory_per_gpu=memory_per_gpu,
        speedup=speedup,
        scale=scale,
        max_pods=max_pods,
        expected_duration=expected_duration,
        max_delay=max_delay,
    )
    scenario = load_scenario(cluster or (), workload, shaping)
    if queue_all:
        scenario.settings = replace(scenario.settings, queue_all=True)
    replay = Replay(scenario, loaded, out)
    if sys.stderr.isatty():
        _advance_with_bar(replay, end)
    summary = replay.run(end).summary
    if output is options.Format.JSON:
        sys.stdout.write(to_json(summary))
    else:
        from wattif_cli.summary_table import print_summary

        print_summary(summary)


def _advance_with_bar(replay: Replay, until: float) -> None:
    from rich.console import Console
    from rich.progress import Progress

    engine = replay.engine
    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Replaying", total=engine.scenario.job_count or None)
        while replay.advance(until, INSTANTS_PER_REDRAW):
            bar.update(task, completed=engine.jobs_read * (1 - engine.waiting / max(1, engine.submitted)))
