"""The operator's Prometheus metrics. Only the leader reports on queues, so sums over replicas are right."""

from collections.abc import Iterator, Mapping, Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from wattif.admission import QueueReport
from wattif.model.resources import CPU

_QUICK = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)
_SLOW = (1, 2, 5, 15, 30, 60, 300, 900, 1800, 3600, 4 * 3600, 12 * 3600, 86400, 7 * 86400)


class Metrics(Collector):
    def __init__(self) -> None:
        self.queues: Sequence[QueueReport] = ()
        self.energy: Collector | None = None
        self.oldest_wait_seconds: Mapping[str, float] = {}
        registry = self.registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        self.leader = Gauge("wattif_operator_leader", "1 on the replica that acts.", registry=registry)
        self.pending_writes = Gauge(
            "wattif_operator_pending_writes", "Writes that have yet to land.", registry=registry
        )
        self.write_failures = Counter(
            "wattif_operator_write_failures", "Failed attempts at a write.", ["kind"], registry=registry
        )
        self.cycles = Histogram(
            "wattif_admission_cycle_seconds", "The time to decide.", buckets=_QUICK, registry=registry
        )
        self.waits = Histogram(
            "wattif_group_wait_seconds",
            "The time from the creation of a group's first waiting pod to its admission.",
            ["queue"],
            buckets=_SLOW,
            registry=registry,
        )
        self.evictions = Counter("wattif_evictions", "Pods evicted.", ["queue", "reason"], registry=registry)
        self.recreations = Counter(
            "wattif_priority_class_recreations",
            "Times that a class was created again with another value.",
            ["priority_class"],
            registry=registry,
        )
        self.class_absence = Histogram(
            "wattif_priority_class_absent_seconds",
            "The time from asking for a class's deletion to the answer to its creation.",
            buckets=_QUICK,
            registry=registry,
        )
        self.classes_missing = Gauge(
            "wattif_priority_classes_missing", "Classes whose recreation is unfinished.", registry=registry
        )
        self.reviews = Counter(
            "wattif_webhook_reviews", "Calls to the webhook.", ["webhook", "result"], registry=registry
        )
        for webhook in ("pod", "pod-edit", "queue", "podgroup"):  # So that rate() sees a first failure.
            self.reviews.labels(webhook, "failed")

    def collect(self) -> Iterator[Metric]:
        def gauge(name: str, documentation: str, *labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"wattif_queue_{name}", documentation, labels=["queue", *labels])

        waiting = gauge("waiting_groups", "Groups that wait in the queue and its descendants.")
        running = gauge("running_groups", "Groups that run in the queue and its descendants.")
        share = gauge("share", "The decayed dominant share of the cluster, from 0 to 1.")
        penalty = gauge("penalty", "The sum of the queue's decayed charges.")
        oldest = gauge("oldest_wait_seconds", "The age of the queue's oldest waiting pod.")
        usage = gauge("usage", "What admitted pods request, in cores, bytes or units.", "resource")
        for queue in self.queues:
            waiting.add_metric([queue.name], queue.pending)
            running.add_metric([queue.name], queue.running)
            share.add_metric([queue.name], queue.share)
            penalty.add_metric([queue.name], queue.penalty)
            oldest.add_metric([queue.name], self.oldest_wait_seconds.get(queue.name, 0))
            for resource, amount in {CPU: 0, **queue.allocated}.items():
                usage.add_metric([queue.name, resource], amount / 1000 if resource == CPU else amount)
        yield from (waiting, running, share, penalty, oldest, usage)
        if self.energy is not None:
            yield from self.energy.collect()
