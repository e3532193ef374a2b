"""Waits for wattif's caches. Each kind has its own watch, so a pod may be seen before an older node."""

from prometheus_client.parser import text_string_to_metric_families

from wattif_kube import ApiError
from wattif_sandbox.waiting import wait_for

_METRICS = {"operator": "wattif_operator_cache_objects", "scheduler": "wattif_extender_cache_objects"}


def wait_cached(sandbox, *kinds, components=("operator", "scheduler")):
    """Until the leading operator and each extender have as many objects of these kinds as the API server has.

    It waits for no component that has been taken down, and for no kind that an extender doesn't watch.
    """

    def caches(component):
        pods = sandbox.pods(component) if component in components else ()
        return [_cached_counts(pod, _METRICS[component]) for pod in pods if not pod.paused]

    def has_caught_up():
        stored = {kind: _stored_count(sandbox, kind) for kind in kinds}
        operators = caches("operator")
        if operators and not any(stored.items() <= each.items() for each in operators):
            return False
        return all(
            each and each.get(kind, n) == n for each in caches("scheduler") for kind, n in stored.items()
        )

    if kinds:
        wait_for(has_caught_up, f"wattif to see each {', '.join(kinds)}")


def _stored_count(sandbox, kind):
    try:
        return len(sandbox.api.list(kind))
    except ApiError:  # Its CRD has been deleted.
        return 0


def _cached_counts(pod, family):
    """By kind. Empty if the pod doesn't answer, or is an operator that doesn't lead."""
    lines = (pod.local.get("metrics", "/metrics") or "").splitlines()
    families = text_string_to_metric_families("\n".join(line for line in lines if line.startswith(family)))
    return {sample.labels["kind"]: sample.value for each in families for sample in each.samples}
