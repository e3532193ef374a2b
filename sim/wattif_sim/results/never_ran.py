"""The pods that were still waiting when the replay ended, grouped by their reason."""

from typing import Any

from wattif.explanation import explain
from wattif.model.pod import PodShape
from wattif_sim.engine import Engine
from wattif_sim.run import Run

MAX_EXPLAINED_SHAPES = 200
MAX_EXAMPLES = 5


def still_waiting(engine: Engine) -> list[dict[str, Any]]:
    by_shape: dict[PodShape, str] = {}

    def reason(run: Run) -> str:
        pod = run.pod
        if pod.uid in engine.parked:
            return engine.parked[pod.uid]
        if run.node:
            return "it was bound, and had not started yet"
        if run.queued:
            return engine.queued.why(run)
        if pod.shape not in by_shape and len(by_shape) < MAX_EXPLAINED_SHAPES:
            by_shape[pod.shape] = explain(engine.cluster, engine.config, pod, now=engine.now).summary
        return by_shape.get(pod.shape, "it fits on no node")

    groups: dict[str, dict[str, Any]] = {}
    for run in engine.runs.values():
        if run.start is None and not run.outcome:
            text = reason(run)
            group = groups.setdefault(text, {"reason": text, "pods": 0, "examples": []})
            group["pods"] += 1 + run.behind
            if len(group["examples"]) < MAX_EXAMPLES:
                group["examples"].append(run.pod.name)
    return sorted(groups.values(), key=lambda group: (-group["pods"], group["reason"]))
