"""Each queue's share and penalty and each class's value over a replay, in series of bounded length."""

from typing import Any

from wattif.admission.admission import Admission
from wattif.api.objects import PriorityClass
from wattif.api.queue import Queue

MAX_POINTS = 256

Points = list[tuple[float, float]]


class QueueHistory:
    def __init__(self, admission: Admission) -> None:
        self.next_at = 0.0
        self._admission = admission
        self._interval = 0.0
        self._times: list[float] = []
        self._samples: list[dict[str, tuple[float, float]]] = []
        self._classes: dict[str, Points] = {}
        classes = admission.cluster.objects(PriorityClass)
        for queue in admission.cluster.objects(Queue).values():
            if queue.penalty and (own := classes.get(queue.priority_class)):
                self.note_class(own.name, 0, own.value)

    def sample(self, now: float) -> None:
        self._times.append(now)
        self._samples.append({s.queue.name: (s.share, s.penalty) for s in self._admission.standings(now)})
        if len(self._times) >= MAX_POINTS:
            self._interval = max(2 * self._interval, 2 * now / MAX_POINTS)
            self._times, self._samples = self._times[::2], self._samples[::2]
        self.next_at = now + self._interval

    def note_class(self, name: str, now: float, value: int) -> None:
        series = self._classes.setdefault(name, [])
        series.append((now, value))
        if len(series) > 4 * MAX_POINTS:
            series[:] = _extremes(series)

    def summary(self, now: float) -> dict[str, Any]:
        queues = {}
        for standing in self._admission.standings(now):
            name = standing.queue.name
            points = [
                (time, *sample[name])
                for time, sample in zip(self._times, self._samples, strict=True)
                if name in sample and time < now
            ]
            points.append((now, standing.share, standing.penalty))
            history = {"share": [[round(time, 3), round(share, 6)] for time, share, _ in points]}
            if standing.queue.penalty is not None:
                history["penalty"] = [[round(time, 3), round(penalty, 3)] for time, _, penalty in points]
            queues[name] = {
                "weight": standing.queue.weight,
                "share": round(standing.share, 6),
                "penalty": round(standing.penalty, 3),
                "history": history,
            }
        classes = {
            name: [[round(time, 3), value] for time, value in series]
            for name, series in sorted(self._classes.items())
        }
        return {"queues": queues, "priority_classes": classes}


def _extremes(series: Points) -> Points:
    """The ends, and the lowest and highest point in each of some equal stretches of time."""
    stretch = series[-1][0] / MAX_POINTS or 1
    stretches: dict[int, list[int]] = {}
    for index, (time, _) in enumerate(series):
        stretches.setdefault(int(time / stretch), []).append(index)
    kept = {0, len(series) - 1}
    for indexes in stretches.values():
        kept.update(pick(indexes, key=lambda index: series[index][1]) for pick in (min, max))
    return [series[index] for index in sorted(kept)]
