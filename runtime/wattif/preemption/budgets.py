"""PodDisruptionBudgets as kube-scheduler's preemption reads them. Admission has `eviction_budgets.py`."""

from collections.abc import Iterable
from functools import cached_property

from wattif.api.objects import PodDisruptionBudget
from wattif.api.pod import Pod
from wattif.cache.cluster import Cluster
from wattif.cache.topology.census import Census
from wattif.cache.topology.selector_map import SelectorMap


class Budgets:
    """The budgets as they stand. Make it before a trial evicts anything, and drop it after the decision."""

    def __init__(self, cluster: Cluster) -> None:
        self._budgets = cluster.objects(PodDisruptionBudget)
        self._allowed = {key: disruptions_allowed(budget, cluster) for key, budget in self._budgets.items()}

    def split(self, pods: Iterable[Pod]) -> tuple[list[Pod], list[Pod]]:
        """Evicting `pods` in this order: those whose eviction breaks a budget, and the others."""
        spent: dict[str, int] = {}
        violating: list[Pod] = []
        others: list[Pod] = []
        for pod in pods:
            violates = False
            for key in self._covering(pod):
                spent[key] = spent.get(key, 0) + 1
                violates |= spent[key] > self._allowed[key]
            (violating if violates else others).append(pod)
        return violating, others

    def allows(self, pods: Iterable[Pod]) -> bool:
        return not self.split(pods)[0]

    def _covering(self, pod: Pod) -> list[str]:
        """As kube-scheduler sees it, an empty selector covers nothing, and nothing covers a bare pod."""
        if not (self._budgets and pod.labels):
            return []
        budgets = (self._budgets[key] for key in self._by_selector.matching(pod.labels))
        return [b.key for b in budgets if b.namespace == pod.namespace and pod.name not in b.disrupted_pods]

    @cached_property
    def _by_selector(self) -> SelectorMap[str]:
        by_selector = SelectorMap[str]()
        for key, budget in self._budgets.items():
            if budget.selector.requirements:
                by_selector.add(key, budget.selector)
        return by_selector


def disruptions_allowed(budget: PodDisruptionBudget, cluster: Cluster) -> int:
    """What the status says or, without one, what the disruption controller would write there."""
    if budget.disruptions_allowed is not None:
        return budget.disruptions_allowed
    census, namespaces = cluster.index(Census), frozenset([budget.namespace])
    expected = int(census.counts(budget.selector, namespaces, terminating=True).sum())
    healthy = int(census.counts(budget.selector, namespaces, terminating=False).sum())
    if budget.max_unavailable is not None:
        return healthy - max(expected - budget.max_unavailable.of(expected), 0)
    return healthy - budget.min_available.of(expected) if budget.min_available else 0
