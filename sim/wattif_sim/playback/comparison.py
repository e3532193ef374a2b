"""Compares a replay's placements with those that were recorded, and says how it treated the other pods."""

from collections import Counter
from typing import Any

from wattif_sim.core.pods import SimulatedPods
from wattif_sim.core.recording import RecordedJob, Recording
from wattif_sim.core.run import Run

MAX_DIFFERENCES = 20

_NOTES = {
    "bound_before": "Pods bound before the recording began: {:,}. Each holds its room until its end.",
    "kept_on_node": "Pods that stay on their recorded nodes, as no scheduler of ours placed them: {:,}.",
    "running_at_end": "Pods still running when the recording ended: {:,}. They have no run time, so once "
    "started they hold their room to the end of the replay.",
    "waiting_at_end": "Pods still waiting when the recording ended: {:,}. They have no run time, so any that "
    "the replay starts hold their room to its end.",
    "deleted_waiting": "Pods deleted before they were bound: {:,}. They go at the same time in the replay, "
    "started or not.",
}


class Comparison:
    """Each pod counts once, by its first run."""

    def __init__(self, recording: Recording, pods: SimulatedPods) -> None:
        self._recording = recording
        self._pods = pods
        self._counts = Counter(bound_before=len(recording.residents))
        self._differences: list[dict[str, str | None]] = []
        pods.on_start.append(lambda run: self._count(run, run.node))
        pods.on_stop.append(self._stopped)

    def _stopped(self, run: Run) -> None:
        if run.start is None and not run.restarts:
            self._count(run, "")

    def _count(self, run: Run, node: str) -> None:
        job, counts = run.job, self._counts
        if (
            not isinstance(job, RecordedJob)
            or job.pod is None
            or job.pod.uid != job.life.uid
            or run.earlier_runs
        ):
            return
        life = job.life
        if life.how is None:
            counts["running_at_end" if life.node else "waiting_at_end"] += 1
        elif not life.node:
            counts["deleted_waiting"] += 1
        if job.pinned_to:
            counts["kept_on_node"] += 1
            return
        counts["compared"] += bool(life.node)
        if node == life.node:
            counts["matched"] += bool(node)
            return
        counts["only_in_replay"] += not life.node
        if len(self._differences) < MAX_DIFFERENCES:
            name = f"{run.pod.namespace}/{run.pod.name}"
            self._differences.append({"pod": name, "recorded": life.node or None, "replayed": node or None})

    def add_figures(self, summary: dict[str, Any]) -> None:
        """Call it once, at the end."""
        for run in self._pods.runs.values():
            if run.start is None and not run.outcome:
                self._count(run, "")
        recording, counts = self._recording, self._counts
        compared, matched = counts["compared"], counts["matched"]
        summary["recording"] = {
            "seconds": round(recording.seconds, 6),
            "complete": recording.complete,
            "placements": {
                "compared": compared,
                "matched": matched,
                "match_rate": round(matched / compared, 6) if compared else None,
                "only_in_replay": counts["only_in_replay"],
                "differences": self._differences,
            },
            "pods": {name: counts[name] for name in _NOTES},
        }
        summary["notes"] += [note.format(counts[name]) for name, note in _NOTES.items() if counts[name]]
        if counts["kept_on_node"] and not recording.take_over:
            summary["notes"].append("--take-over schedules other schedulers' pods with this config.")
        if compared and recording.config is None:
            summary["notes"].append("The recording holds no config of wattif's, as the recorder found none.")
