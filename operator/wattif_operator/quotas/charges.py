"""What a ResourceQuota counts of a pod. Amounts are in thousandths, under the quota's own names."""

from wattif.api.quantity import parse_thousandths
from wattif.api.resources import add_amounts
from wattif.api.types.requests import peak_amounts
from wattif_kube import Manifest

_ONE = 1000


def room_left(quota: Manifest) -> dict[str, int]:
    status = quota.get("status", {})
    used = _parsed(status.get("used", {}))
    return {name: hard - used.get(name, 0) for name, hard in _parsed(status.get("hard", {})).items()}


def charge(pod: Manifest, quota: Manifest) -> dict[str, int]:
    """Empty if the pod is outside the quota's scopes."""
    spec = pod["spec"]
    if not _in_scope(spec, quota.get("spec", {})):
        return {}
    requests = _total(spec, "requests")
    amounts = {"pods": _ONE, "count/pods": _ONE, **requests}
    amounts |= {f"requests.{name}": amount for name, amount in requests.items()}
    amounts |= {f"limits.{name}": amount for name, amount in _total(spec, "limits").items()}
    return {name: amounts[name] for name in quota.get("status", {}).get("hard", ()) if amounts.get(name)}


def _total(spec: Manifest, field: str) -> dict[str, int]:
    def of(part: Manifest) -> dict[str, int]:
        return _parsed(part.get("resources", {}).get(field, {}))

    inits = [(of(init), init.get("restartPolicy") == "Always") for init in spec.get("initContainers", ())]
    total = peak_amounts([of(container) for container in spec["containers"]], inits) | of(spec)
    overhead = _parsed(spec.get("overhead", {}))
    add_amounts(
        total, {name: each for name, each in overhead.items() if field == "requests" or name in total}
    )
    return total


def _parsed(quantities: Manifest) -> dict[str, int]:
    return {name: parse_thousandths(value) for name, value in quantities.items()}


def _in_scope(spec: Manifest, quota_spec: Manifest) -> bool:
    terms = [{"scopeName": name, "operator": "Exists"} for name in quota_spec.get("scopes", ())]
    terms += quota_spec.get("scopeSelector", {}).get("matchExpressions", ())
    return all(_matches(spec, term) for term in terms)


def _matches(spec: Manifest, term: Manifest) -> bool:
    """A scope that isn't known here is taken not to match, so that no quota is blamed wrongly."""
    scope, operator = str(term["scopeName"]), str(term["operator"])
    if scope == "PriorityClass":
        name = spec.get("priorityClassName")
        holds = name in term.get("values", ()) if operator in ("In", "NotIn") else bool(name)
        return holds == (operator in ("In", "Exists"))
    if scope in ("Terminating", "NotTerminating"):
        return ("activeDeadlineSeconds" in spec) == (scope == "Terminating")
    if scope in ("BestEffort", "NotBestEffort"):
        totals = _total(spec, "requests"), _total(spec, "limits")
        return any(total.get(name) for total in totals for name in ("cpu", "memory")) != (
            scope == "BestEffort"
        )
    return False
