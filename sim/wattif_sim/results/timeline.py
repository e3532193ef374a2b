"""Quantities over time, in a bounded number of equal bins. The bins widen as the replay grows."""

import numpy as np

from wattif.energy.power import Floats

BINS = 1024


class Timeline:
    def __init__(self) -> None:
        self.bin_seconds = 1.0
        self._areas: dict[str, Floats] = {}

    def add(self, edges: Floats, series: dict[str, Floats]) -> None:
        """Each series holds `values[i]` from `edges[i]` to `edges[i + 1]`."""
        self._reach(float(edges[-1]))
        first = int(edges[0] // self.bin_seconds)
        last = min(BINS, int(edges[-1] // self.bin_seconds) + 1)
        bounds, seconds = np.arange(first, last + 1) * self.bin_seconds, np.diff(edges)
        for name, values in series.items():
            running = np.concatenate(([0.0], np.cumsum(values * seconds)))
            areas = self._areas.setdefault(name, np.zeros(BINS))
            areas[first:last] += np.diff(np.interp(bounds, edges, running))

    def _reach(self, time: float) -> None:
        while time > BINS * self.bin_seconds:
            self.bin_seconds *= 2
            for name, areas in self._areas.items():
                self._areas[name] = np.pad(areas.reshape(-1, 2).sum(axis=1), (0, BINS // 2))

    def total(self, name: str) -> float:
        """The series summed over time."""
        return float(self._areas[name].sum()) if name in self._areas else 0.0

    def starts(self, end: float) -> Floats:
        self._reach(end)
        return np.arange(np.ceil(end / self.bin_seconds), dtype=np.float64) * self.bin_seconds

    def means(self, name: str, end: float) -> Floats:
        starts = self.starts(end)
        areas = self._areas.get(name, np.zeros(BINS))[: len(starts)]
        return areas / np.minimum(self.bin_seconds, end - starts)
