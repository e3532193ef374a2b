"""Grid carbon intensity, and the admission check that waits for cleaner power."""

from wattif.carbon.delay import CarbonDelay
from wattif.carbon.grid import ANY_REGION, REGION_LABEL, Grid
from wattif.carbon.reading import read_series
from wattif.carbon.series import Series

__all__ = ["ANY_REGION", "REGION_LABEL", "CarbonDelay", "Grid", "Series", "read_series"]
