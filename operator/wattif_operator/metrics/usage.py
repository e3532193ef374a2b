"""Counters of what each queue and namespace has used: the figures of `wattif usage --idle separate`."""

import time
from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

from wattif.admission.admission import Admission
from wattif.api.pod import Pod
from wattif.cache.membership import queue_of
from wattif.energy.usage import UNUSED, Account, UsageMeter
from wattif_operator.carbon_source import CarbonSource

KEPT_SECONDS = 86400
"""An account's series are dropped once it has had no pod for this long, as namespaces come and go."""


class UsageMetrics(Collector):
    """Use it only on the thread that runs admission. The counters start at 0 with each leader."""

    def __init__(self, admission: Admission, carbon: CarbonSource) -> None:
        self._admission = admission
        self._carbon = carbon
        self._meter = UsageMeter(admission.cluster, self._account_of)
        admission.report_binds(self._meter.note_bind)
        self._last_used: dict[Account, float] = {}
        self._now = 0.0

    def _account_of(self, pod: Pod) -> Account | None:
        if not self._admission.is_bound(pod):
            return None
        return Account(queue_of(pod, self._admission.cluster) or "", pod.namespace)

    def follow(self, now: float) -> None:
        """Call it after each cycle. Time never goes back here, or a counter would."""
        self._now, self._meter.grid = max(self._now, now), self._carbon.grid
        self._meter.follow(self._now)

    def collect(self) -> Iterator[Metric]:
        meter = self._meter
        self.follow(time.time())
        meter.settle(self._now)
        self._drop_unused()
        cores = _counter("cpu_seconds", "Cores that bound pods request, times seconds.")
        cards = _counter("gpu_seconds", "Cards that bound pods take, times seconds.", "model")
        energy = _counter("energy_joules", "Modelled energy. With no labels, that of unused cores and cards.")
        carbon = _counter("carbon_grams", "That energy's CO2e, where there is a carbon source.")
        for account, total in meter.totals.items():
            energy.add_metric(account, total.joules)
            if meter.grid.series:
                carbon.add_metric(account, total.carbon_grams)
            if account != UNUSED:
                cores.add_metric(account, total.core_seconds)
            for model, seconds in total.card_seconds.items():
                cards.add_metric([*account, model], seconds)
        yield from (cores, cards, energy, carbon)

    def _drop_unused(self) -> None:
        in_use, now = self._meter.in_use(), self._now
        for account in [*self._meter.totals]:
            if account in in_use or account not in self._last_used:
                self._last_used[account] = now
            elif now - self._last_used[account] > KEPT_SECONDS:
                del self._meter.totals[account], self._last_used[account]


def _counter(name: str, documentation: str, *labels: str) -> CounterMetricFamily:
    """Prometheus would rename a label `namespace`, which it uses for the operator's own."""
    labels = "queue", "pod_namespace", *labels
    return CounterMetricFamily(f"wattif_usage_{name}", documentation, labels=labels)
