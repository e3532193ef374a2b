"""The extender's Prometheus metrics. Every failed request is counted and logged here, and nowhere else."""

import logging
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from wattif.errors import InputError, PluginError
from wattif_extender.errors import BindError, GangIncompleteError, NotReadyError
from wattif_kube import InformerCache

logger = logging.getLogger(__name__)

VERBS = ("filter", "prioritize", "preempt", "bind")
_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30, 240)
_CAUSES: dict[type[Exception], str] = {
    InputError: "bad_request",
    NotReadyError: "not_ready",
    PluginError: "plugin",
    GangIncompleteError: "gang_incomplete",
    BindError: "bind",
    Exception: "internal",
}
_LOG_REPEAT_SECONDS = 1.0


class ExtenderMetrics:
    def __init__(self, informer: InformerCache) -> None:
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(_CacheCollector(informer))
        self._requests = Histogram(
            "wattif_extender_request_seconds",
            "The time to answer a request. A bind's includes the wait for its gang.",
            ["verb"],
            buckets=_BUCKETS,
            registry=registry,
        )
        self._plugins = Histogram(
            "wattif_extender_plugin_seconds",
            "The time of a plugin's call. An answer from the cache makes no call.",
            ["plugin", "point"],
            buckets=_BUCKETS,
            registry=registry,
        )
        self._errors = Counter(
            "wattif_extender_errors", "Requests that failed.", ["verb", "cause"], registry=registry
        )
        self.plugin_errors = Counter(
            "wattif_extender_plugin_errors",
            "Calls in which a plugin raised or answered in the wrong shape.",
            ["plugin"],
            registry=registry,
        )
        self.unknown_nodes = Counter(
            "wattif_extender_unknown_nodes",
            "Nodes that were offered and had to be judged without being in the cache.",
            registry=registry,
        )
        self.held_binds = Gauge(
            "wattif_extender_held_binds", "Binds that wait for the rest of their gang.", registry=registry
        )
        self._logged: dict[tuple[str, str], float] = {}
        self._requests_of = cache(self._requests.labels)
        for verb in VERBS:  # A series that starts at zero lets rate() see its first increase.
            self._requests_of(verb)
            for cause in _CAUSES.values():
                self._errors.labels(verb, cause)

    def plugin(self, name: str, point: str) -> AbstractContextManager[object]:
        timer: AbstractContextManager[object] = self._plugins.labels(name, point).time()
        return timer

    @contextmanager
    def request(self, verb: str) -> Iterator[None]:
        """Times a request, and counts and logs an error that ends it."""
        started = time.perf_counter()
        try:
            yield
        except Exception as error:
            self._failed(verb, error)
            raise
        finally:
            self._requests_of(verb).observe(time.perf_counter() - started)

    def _failed(self, verb: str, error: Exception) -> None:
        cause = next(cause for kind, cause in _CAUSES.items() if isinstance(error, kind))
        self._errors.labels(verb, cause).inc()
        if isinstance(error, PluginError):
            self.plugin_errors.labels(error.plugin).inc()
        now = time.monotonic()
        if now >= self._logged.get((verb, cause), now):
            self._logged[verb, cause] = now + _LOG_REPEAT_SECONDS
            trace = error.__cause__ if cause == "plugin" else error if cause == "internal" else None
            logger.error("%s failed: %s", verb, error, exc_info=trace, extra={"verb": verb, "cause": cause})


class _CacheCollector(Collector):
    def __init__(self, informer: InformerCache) -> None:
        self._informer = informer

    def collect(self) -> Iterator[Metric]:
        age = GaugeMetricFamily(
            "wattif_extender_cache_age_seconds",
            "The time since the API server last answered.",
            labels=["kind"],
        )
        objects = GaugeMetricFamily("wattif_extender_cache_objects", "Objects in the cache.", labels=["kind"])
        failures = CounterMetricFamily(
            "wattif_extender_watch_failures", "Lists and watches that ended in an error.", labels=["kind"]
        )
        unreadable = CounterMetricFamily(
            "wattif_extender_unreadable_objects", "Object versions that were skipped.", labels=["kind"]
        )
        for kind, watch in self._informer.watches.items():
            age.add_metric([kind], watch.age_seconds)
            objects.add_metric([kind], watch.objects)
            failures.add_metric([kind], watch.failures)
            unreadable.add_metric([kind], watch.unreadable)
        yield from (age, objects, failures, unreadable)
