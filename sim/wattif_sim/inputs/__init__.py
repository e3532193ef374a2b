"""Reads cluster and workload files, of any supported format, into a `Scenario`.

`loading` runs the steps. `formats` picks each file's reader from `manifests/`, `traces/` or `recording/`,
and each reader adds what it finds to a `Draft`.
"""

from wattif_sim.inputs.formats import FORMATS
from wattif_sim.inputs.loading import load_scenario
from wattif_sim.inputs.options import WorkloadOptions

__all__ = ["FORMATS", "WorkloadOptions", "load_scenario"]
