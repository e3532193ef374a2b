"""Turns a config that names wattif's plugins into one that the stock kube-scheduler accepts.

It removes the plugins that kube-scheduler doesn't have, adds the extender that runs them, and scales the
remaining score weights to match (see `scores`).
"""

import copy
import logging
from dataclasses import dataclass
from typing import Any

from wattif.config import Config
from wattif.config.layout import POINTS, Layout, lay_out
from wattif.config.schema import API_VERSION, DEFAULT_SCHEDULER, MAX_WEIGHT, PluginSet, Point
from wattif.config.stock import Stock
from wattif.errors import InputError
from wattif.framework.calls import SCORE_LIMIT
from wattif.reading.convert import convert
from wattif.reading.urls import split_server_url
from wattif_extender.limits import BIND_HTTP_TIMEOUT
from wattif_extender.scores import WEIGHT_SCALE, ScoreRange, extender_weight

log = logging.getLogger(__name__)

HTTP_TIMEOUT = "30s"
"""Longer than the default 5s, since kube-scheduler drops a late prioritize answer without a word."""
_CLUSTERS_LEASE = "kube-system/kube-scheduler"
_MAX_TOTAL = 9 * 10**18
"""The largest int64, less a margin for the scores of kube-scheduler's own plugins."""


@dataclass(frozen=True)
class Deployment:
    """How kube-scheduler is run. Each field replaces the setting in the user's config, unless it is None."""

    lease: str | None = None
    """NAMESPACE/NAME."""
    kubeconfig: str | None = None
    qps: int | None = None


def render(
    config: Config,
    url: str,
    gangs: bool = False,
    score_range: ScoreRange = ScoreRange.EXACT,
    deployment: Deployment | None = None,
) -> dict[str, Any]:
    url = _checked(url)
    scale = WEIGHT_SCALE if score_range is ScoreRange.EXACT else 1
    _check_our_weights(config, scale)
    stock = Stock(f"1.{config.kube_minor}")
    document: dict[str, Any] = copy.deepcopy(config.document) | {"apiVersion": API_VERSION}
    document.setdefault("percentageOfNodesToScore", 100)
    document["profiles"] = [
        _profile(written | {"schedulerName": name}, layout, stock, scale)
        for written, (name, layout) in zip(
            document.get("profiles") or [{}], config.layouts.items(), strict=True
        )
    ]
    theirs = [_their_extender(each, url, scale, gangs) for each in document.get("extenders", ())]
    document["extenders"] = [*theirs, *_our_extenders(config, url, gangs, score_range)]
    _deploy(document, config, deployment or Deployment())
    return document


def _profile(profile: dict[str, Any], layout: Layout, stock: Stock, scale: int) -> dict[str, Any]:
    """Keeps the user's own entries for stock plugins, so that the result reads like the original."""
    plugins = {
        point: {key: _stock_only(entries, stock) for key, entries in lists.items()}
        for point, lists in profile.pop("plugins", {}).items()
        if point != "queueSort"  # All profiles must agree on it, and PrioritySort is the only choice.
    }
    left = lay_out(convert(plugins, dict[Point, PluginSet]), stock.defaults, stock.points)
    for point in POINTS:
        needed = [
            {"name": name} for name in layout[point] if name in stock.points and name not in left[point]
        ]
        lists = plugins.setdefault("multiPoint" if point == "queueSort" else point, {})
        lists.setdefault("enabled", []).extend(needed)
    if scale != 1:
        # A weight under `score` wins over one under multiPoint, so this reaches the defaults too.
        plugins["score"]["enabled"] = [
            {"name": name, "weight": _scaled(profile["schedulerName"], name, weight, scale)}
            for name, weight in layout["score"].items()
            if name in stock.points
        ]
    configs = _stock_only(profile.pop("pluginConfig", []), stock)
    for entry in configs:
        if "apiVersion" in entry.get("args", ()):
            entry["args"]["apiVersion"] = API_VERSION
    plugins = _without_empty({point: _without_empty(lists) for point, lists in plugins.items()})
    return profile | _without_empty({"plugins": plugins, "pluginConfig": configs})


def _stock_only(entries: list[dict[str, Any]], stock: Stock) -> list[dict[str, Any]]:
    return [entry for entry in entries if entry["name"] == "*" or entry["name"] in stock.points]


def _without_empty(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value}


def _scaled(profile: str, plugin: str, weight: int, scale: int) -> int:
    if abs(weight) * scale > MAX_WEIGHT:
        raise InputError(
            f"profile {profile}: the weight {weight:,} of {plugin} is too large for exact scores, which "
            f"allow {MAX_WEIGHT // scale:,}; lower the weights, or use --score-range standard"
        )
    return weight * scale


def _check_our_weights(config: Config, scale: int) -> None:
    for profile in config.profiles.values():
        total = sum(abs(weight) for _, weight in profile.out_of_tree().scorers)
        if total * scale * SCORE_LIMIT > _MAX_TOTAL:
            raise InputError(
                f"profile {profile.name}: the weights of wattif's plugins add up to {total:,}, which could "
                f"overflow kube-scheduler's totals; keep them to {_MAX_TOTAL // SCORE_LIMIT // scale:,}"
            )


def _their_extender(extender: dict[str, Any], url: str, scale: int, gangs: bool) -> dict[str, Any]:
    if extender.get("urlPrefix", "").rstrip("/") == url:
        raise InputError(f"the config has an extender at {url}; it has already been rendered")
    if gangs and extender.get("bindVerb"):
        raise InputError(
            f"--gangs needs the bind verb, which the extender at {extender.get('urlPrefix')} already has; "
            "kube-scheduler allows only one"
        )
    return extender | {"weight": extender["weight"] * scale} if "weight" in extender else extender


def _our_extenders(config: Config, url: str, gangs: bool, score_range: ScoreRange) -> list[dict[str, Any]]:
    """Ours come last, since the filter must see which nodes every other filter has left."""
    common = {"urlPrefix": url, "nodeCacheCapable": True, "ignorable": False}
    decides = common | {
        "filterVerb": "filter",
        "prioritizeVerb": "prioritize",
        "weight": extender_weight(config, score_range),
        "httpTimeout": HTTP_TIMEOUT,
    }
    if not gangs:
        return [decides]
    return [
        decides | {"preemptVerb": "preempt"},
        common | {"bindVerb": "bind", "httpTimeout": BIND_HTTP_TIMEOUT},
    ]


def _checked(url: str) -> str:
    if split_server_url(url) is None:
        raise InputError(f"--extender-url: expected a URL such as http://127.0.0.1:8888, not {url!r}")
    return url.rstrip("/")


def _deploy(document: dict[str, Any], config: Config, deployment: Deployment) -> None:
    if deployment.lease is not None:
        document["leaderElection"] = _election(config, deployment.lease)
        # The config may come from the cluster's own scheduler, whose kubeconfig isn't in our pod.
        document.pop("clientConnection", None)
        # With this set, a standby is never ready, and a rolling update waits for it for ever.
        document.pop("delayCacheUntilActive", None)
    elif DEFAULT_SCHEDULER not in config.profiles and _lease(document) == _CLUSTERS_LEASE:
        log.warning(
            "this config elects on the Lease of the cluster's own scheduler, and can stop it; use --lease"
        )
    if deployment.kubeconfig is not None:
        document.setdefault("clientConnection", {})["kubeconfig"] = deployment.kubeconfig
    if deployment.qps is not None:
        document.setdefault("clientConnection", {}).update(qps=deployment.qps, burst=2 * deployment.qps)


def _lease(document: dict[str, Any]) -> str | None:
    election = document.get("leaderElection", {})
    if not election.get("leaderElect", True):
        return None
    namespace, name = election.get("resourceNamespace"), election.get("resourceName")
    return f"{namespace or 'kube-system'}/{name or 'kube-scheduler'}"


def _election(config: Config, lease: str) -> dict[str, Any]:
    namespace, _, name = lease.partition("/")
    if not namespace or not name or "/" in name:
        raise InputError(f"--lease: expected NAMESPACE/NAME, not {lease!r}")
    if lease == _CLUSTERS_LEASE:
        raise InputError(f"--lease: {lease} belongs to the cluster's own scheduler, which would stop")
    if DEFAULT_SCHEDULER in config.profiles:
        raise InputError(
            f"a profile named {DEFAULT_SCHEDULER} would compete for pods with the cluster's own scheduler; "
            "give it another schedulerName"
        )
    return {
        "leaderElect": True,
        "resourceLock": "leases",
        "resourceNamespace": namespace,
        "resourceName": name,
    }
