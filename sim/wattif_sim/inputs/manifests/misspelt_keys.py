"""Catches a misspelt `wattif.dev/` label or annotation, which Kubernetes accepts and wattif would ignore."""

from functools import lru_cache
from typing import Any

from wattif.api import keys
from wattif.reading.convert import closest
from wattif_sim.core.sim_keys import LOAD, SUBMIT_AT, USAGE

_PREFIX = "wattif.dev/"
_PLACES = {
    keys.QUEUE: "labels",
    keys.POD_GROUP: "labels",
    keys.MIN_MEMBER: "annotations",
    keys.EXPECTED_DURATION: "annotations",
    keys.MAX_DELAY: "annotations",
    keys.RUN_FOR: "annotations",
    keys.SIGTERM_DELAY: "annotations",
    keys.SIGTERM_EXIT_CODE: "annotations",
    keys.CPU_WATTS: "annotations",
    keys.GPU_WATTS: "annotations",
    **dict.fromkeys((SUBMIT_AT, *LOAD.values(), *USAGE.values()), "annotations"),
}


def key_warnings(manifest: dict[str, Any]) -> list[str]:
    """For the object and its template, if it has one. Malformed parts are for the parsers to report."""
    spec = manifest.get("spec")
    template = spec.get("template") if isinstance(spec, dict) else None
    warnings = key_warnings(template) if isinstance(template, dict) else []
    if isinstance(metadata := manifest.get("metadata"), dict):
        for place in ("labels", "annotations"):
            if isinstance(written := metadata.get(place), dict):
                warnings += filter(None, [_warning(key, place) for key in written if key.startswith("wat")])
    return warnings


@lru_cache(maxsize=256)
def _warning(key: str, place: str) -> str | None:
    if key == keys.SIGTERM_DELAY and place == _PLACES[key]:
        return f"{key} keeps no room in a replay, where an evicted pod leaves its node at once."
    if key in _PLACES:
        return None if _PLACES[key] == place else f"{key} has no effect in {place}; put it in {_PLACES[key]}."
    meant = closest(key.rpartition("/")[2], [known.removeprefix(_PREFIX) for known in _PLACES], cutoff=0.8)
    return meant and f"{key} has no effect; did you mean {_PREFIX}{meant}?"
