"""The summary and the timeline of a finished replay, as plain values."""

from typing import Any

import numpy as np

from wattif_sim.results.energy import energy_notes, energy_summary, kwh
from wattif_sim.results.never_ran import still_waiting
from wattif_sim.results.recorder import Recorder

FORMAT_VERSION = 1

_SHARES = {
    "cpu": ("millicores", "millicore_room"),
    "memory": ("memory", "memory_room"),
    "gpu": ("gpus", "gpu_room"),
}


def summarize(recorder: Recorder, cut_short: bool) -> dict[str, Any]:
    """Pods that wait when a replay is cut short may yet run, so they aren't called unschedulable."""
    engine, timeline, outcomes = recorder.engine, recorder.timeline, recorder.outcomes
    running = sum(run.start is not None and not (run.outcome or run.resident) for run in engine.runs.values())
    # With delays, a pod that has lost its room comes back only once the scheduler has heard of that.
    returning = sum(run.restarts and run.outcome in ("evicted", "failed") for run in engine.runs.values())
    waiting = engine.waiting + returning
    energy = energy_summary(recorder)
    admission = engine.operator.summary()
    return {
        "version": FORMAT_VERSION,
        "jobs": engine.jobs_read,
        "pods": {
            "submitted": engine.submitted,
            "completed": outcomes["completed"],
            "unschedulable": 0 if cut_short else waiting,
            "waiting": waiting if cut_short else 0,
            "running": running,
            "deleted": engine.submitted - outcomes["completed"] - waiting - running,
        },
        "evictions": outcomes["evicted"],
        "node_failure_losses": outcomes["failed"],
        "wait_seconds": recorder.waits.summary(),
        "queue_seconds": recorder.queue_times.summary(),
        "scheduling_seconds": recorder.scheduling_times.summary(),
        "makespan_seconds": round(recorder.end, 6),
        **energy,
        "utilization": {
            name: round(timeline.total(used) / timeline.total(room), 6) if timeline.total(room) else None
            for name, (used, room) in _SHARES.items()
        },
        "node_hours": round(timeline.total("nodes") / 3600, 6),
        "fairness": _fairness(recorder),
        "gangs": recorder.gangs,
        **admission,
        "queues": _queues(recorder, admission.get("queues", {}), energy["energy_kwh"] is not None),
        "never_ran": still_waiting(engine, ran_before=False),
        "never_restarted": still_waiting(engine, ran_before=True),
        "deleted_before_start": recorder.deleted_before_start.summary(),
        "approximate": engine.scheduler.samples,
        "unmodelled": dict(sorted(engine.maker.unmodelled.items())),
        "left_out": dict(sorted(engine.scenario.left_out.items())),
        "notes": [
            *engine.config.notes,
            *engine.scenario.notes,
            *energy_notes(recorder),
            *_overfill_notes(engine.nodes.overfills),
        ],
    }


def _overfill_notes(pods: int) -> list[str]:
    note = (
        f"Pods whose nodeName or recorded node had no room for them: {pods:,}. "
        "They ran there all the same, where a kubelet would have refused them."
    )
    return [note] if pods else []


def _fairness(recorder: Recorder) -> float | None:
    """Jain's index of the share of their time that each queue's pods spent running: 1 when all are equal."""
    records = [record for record in recorder.queues.values() if record.run_seconds]
    shares = [record.run_seconds / (record.run_seconds + record.wait_seconds) for record in records]
    if len(shares) < 2:
        return None
    return round(sum(shares) ** 2 / (len(shares) * sum(share**2 for share in shares)), 6)


def _queues(recorder: Recorder, admission: dict[str, Any], metered: bool) -> dict[str, Any]:
    joules = recorder.meter.queue_joules()
    return {
        name: {
            "completed": recorder.queues[name].outcomes["completed"],
            "evictions": recorder.queues[name].outcomes["evicted"],
            "wait_seconds": recorder.queues[name].waits.summary(),
            "energy_kwh": kwh(joules.get(name, 0)) if metered else None,
            **admission.get(name, {}),
        }
        for name in sorted({*recorder.queues, *admission})
    }


def timeline_columns(recorder: Recorder) -> dict[str, list[float | None]]:
    """The mean of each quantity over the bin that starts at `time`."""
    timeline, end = recorder.timeline, recorder.end
    columns: dict[str, list[float | None]] = {"time": timeline.starts(end).tolist()}
    metered = any(power.known for power in recorder.meter.powers)
    for name in ("watts", "bound_watts", "running", "waiting", "nodes"):
        means = timeline.means(name, end).clip(0)
        columns[name] = means.tolist() if metered or "watts" not in name else [None] * len(means)
    for name, (used, room) in _SHARES.items():
        pairs = zip(timeline.means(used, end).clip(0), np.round(timeline.means(room, end), 6), strict=True)
        columns[f"{name}_utilization"] = [float(part / whole) if whole > 0 else None for part, whole in pairs]
    return columns
