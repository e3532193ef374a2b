"""Fits a host's curve to samples of load and watts, and a card's two levels to samples of its watts."""

from dataclasses import dataclass

import numpy as np

from wattif.energy.power import Floats
from wattif.errors import WattifError

MIN_SAMPLES = 30
POINT_COUNTS = (2, 3, 6, 11)
MIN_CARD_RATIO = 1.5
"""A card's two levels must be this far apart to count as idle and busy."""

_TAIL = 0.02
_MIN_SAMPLES_PER_SEGMENT = 5
_OUTLIER_SIGMAS = 5
_SIGMAS_PER_MEDIAN_ERROR = 1.4826


class NoFitError(WattifError):
    """The samples can't support a curve."""


@dataclass(frozen=True)
class HostFit:
    watts: tuple[float, ...]
    error_watts: float
    """The root mean square error over the samples that are not outliers."""
    error_share: float
    """The same, over their mean watts."""
    load_range: tuple[float, float]
    samples: int
    outliers: int


def fit_host(loads: Floats, watts: Floats, min_spread: float) -> HostFit:
    """The curve has more than two points only where they explain more than noise would.

    `min_spread` is the least span of load, as a share, from which a curve is fitted.
    """
    if len(loads) < MIN_SAMPLES:
        raise NoFitError(f"too few samples: {len(loads)}, and a fit needs {MIN_SAMPLES}")
    low, high = np.quantile(loads, (_TAIL, 1 - _TAIL)).tolist()
    if high - low < max(min_spread, 1e-3):
        raise NoFitError(
            f"too little spread of CPU load: {low:.0%} to {high:.0%}, and a fit needs {min_spread:.0%}"
        )
    kept = np.ones(len(loads), np.bool_)
    for _ in range(3):
        curve = _best_curve(loads[kept], watts[kept])
        errors = np.abs(_basis(loads, len(curve)) @ curve - watts)
        sigma = max(_SIGMAS_PER_MEDIAN_ERROR * float(np.median(errors)), 0.01 * float(watts.mean()))
        kept = errors <= _OUTLIER_SIGMAS * sigma
    error = float(np.sqrt(np.mean(errors[kept] ** 2)))
    if curve[-1] - curve[0] <= error:
        raise NoFitError("its watts don't rise with its CPU load by more than they scatter")
    return HostFit(
        tuple(curve.clip(0).tolist()),
        error,
        error / float(watts[kept].mean()),
        (low, high),
        len(loads),
        int((~kept).sum()),
    )


def _best_curve(loads: Floats, watts: Floats) -> Floats:
    """By the Bayesian information criterion."""

    def criterion(curve: Floats) -> float:
        variance = max(1e-4, float(np.mean((_basis(loads, len(curve)) @ curve - watts) ** 2)))
        return float(len(loads) * np.log(variance) + len(curve) * np.log(len(loads)))

    return min((_fit_curve(loads, watts, points) for points in POINT_COUNTS), key=criterion)


def _fit_curve(loads: Floats, watts: Floats, points: int) -> Floats:
    """Least squares. The curve may bend only between two segments that both have samples enough."""
    grid = np.linspace(0, 1, points)
    seen = np.histogram(loads, grid)[0] >= max(_MIN_SAMPLES_PER_SEGMENT, _TAIL * len(loads))
    bends = grid[1:-1][seen[:-1] & seen[1:]]

    def terms(shares: Floats) -> Floats:
        return np.column_stack((np.ones(len(shares)), shares, np.maximum(0, shares[:, None] - bends)))

    curve: Floats = terms(grid) @ np.linalg.lstsq(terms(loads), watts)[0]
    return curve


def _basis(loads: Floats, points: int) -> Floats:
    """How much each point of a curve counts at each load."""
    weights: Floats = np.maximum(0, 1 - np.abs(loads[:, None] * (points - 1) - np.arange(points)))
    return weights


def fit_card(watts: Floats) -> tuple[float, float]:
    """A card's idle and busy watts. Its idle level is the lowest that it rests at; the rest is busy."""
    if len(watts) < MIN_SAMPLES:
        raise NoFitError(f"too few GPU samples: {len(watts)}, and a fit needs {MIN_SAMPLES}")
    low, high = np.quantile(watts, (_TAIL, 1 - _TAIL)).tolist()
    busy = watts > low + (high - low) / 4
    if high > low:
        idle_watts, busy_watts = float(np.median(watts[~busy])), float(watts[busy].clip(0, high).mean())
        if busy_watts >= MIN_CARD_RATIO * idle_watts:
            return idle_watts, busy_watts
    raise NoFitError(f"too little spread of GPU load: its cards drew {low:.0f} to {high:.0f} W throughout")
