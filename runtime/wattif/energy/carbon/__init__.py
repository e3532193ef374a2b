"""Grid carbon intensity, and the admission check that waits for cleaner power."""

from wattif.energy.carbon.delay import CarbonDelay
from wattif.energy.carbon.grid import ANY_REGION, REGION_LABEL, Grid
from wattif.energy.carbon.reading import read_series
from wattif.energy.carbon.series import Series

__all__ = ["ANY_REGION", "REGION_LABEL", "CarbonDelay", "Grid", "Series", "read_series"]
