"""Forecasts a grid's carbon intensity after its last known point.

The forecast is the usual day of the last two weeks, shifted by how far the last point is from
usual. The shift fades, as the weather that caused it does.
"""

import numpy as np

from wattif.energy.carbon.series import Series
from wattif.energy.power import Floats

DAY_SECONDS = 86_400
STEP_SECONDS = 900
HISTORY_DAYS = 14
FADE_SECONDS = DAY_SECONDS
HORIZON_DAYS = 7
"""After this, the last day of the forecast repeats."""

_STEPS_PER_DAY = DAY_SECONDS // STEP_SECONDS


class IntensityForecast:
    """The series from point `first` to point `last` as it is, and from there as the past suggests."""

    def __init__(self, series: Series, first: int, last: int) -> None:
        ahead = STEP_SECONDS * np.arange(HORIZON_DAYS * _STEPS_PER_DAY + 1, dtype=np.float64)
        # Steps lie on the quarter hour, as the grid's own do, whenever the last point was taken.
        end = series.timestamps[last] // STEP_SECONDS * STEP_SECONDS
        self.edges: Floats = np.concatenate((series.timestamps[first : last + 1], end + ahead[1:]))
        expected = _expected(series, end, series.values[last], ahead[:-1])
        values = np.concatenate((series.values[first:last], expected))
        self._sums = np.concatenate(([0.0], np.cumsum(values * np.diff(self.edges))))
        self._last_day = float(self._sums[-1] - self._sums[-1 - _STEPS_PER_DAY])

    def summed_to(self, timestamps: Floats) -> Floats:
        """The intensity summed over time, from the first edge."""
        days = np.ceil(np.maximum(0, timestamps - self.edges[-1]) / DAY_SECONDS)
        sums: Floats = np.interp(timestamps - days * DAY_SECONDS, self.edges, self._sums)
        sums += days * self._last_day
        return sums


def _expected(series: Series, end: float, value: float, ahead: Floats) -> Floats:
    """Less than a day shows no pattern, so then the last value is all there is to go by."""
    days = min(HISTORY_DAYS, int((end - series.timestamps[0]) // DAY_SECONDS))
    if days < 1:
        return np.full(len(ahead), value)
    past = end + STEP_SECONDS * np.arange(-days * _STEPS_PER_DAY, 1)
    means = np.diff(np.interp(past, series.edges, series.sums)) / STEP_SECONDS
    usual = np.tile(means.reshape(days, -1).mean(axis=0), HORIZON_DAYS)
    expected: Floats = np.maximum(0, usual + (value - usual[0]) * np.exp(-ahead / FADE_SECONDS))
    return expected
