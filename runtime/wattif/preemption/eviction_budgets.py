"""PodDisruptionBudgets as the API server's Eviction API reads them, which is how admission evicts.

kube-scheduler's own preemption deletes its victims, and reads budgets in its own way (`budgets.py`).
"""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from wattif.api.objects import PodDisruptionBudget
from wattif.api.pod import Pod
from wattif.cache.cluster import Cluster
from wattif.cache.topology.selector_map import SelectorMap
from wattif.preemption.budgets import disruptions_allowed

MAX_DISRUPTED_PODS = 2000
"""The API server refuses evictions while a budget's status lists more pods than this."""


class EvictionBudgets:
    """The budgets as they stand. Make it outside any trial, and drop it after the decision.

    `asked` are the pods whose eviction was asked for, and has yet to begin.
    """

    def __init__(self, cluster: Cluster, asked: Iterable[Pod] = ()) -> None:
        self._budgets = cluster.objects(PodDisruptionBudget)
        self._covering: dict[str, list[PodDisruptionBudget]] = {}
        self._left = {key: _allowed(budget, cluster) for key, budget in self._budgets.items()}
        for pod in asked if self._budgets else ():
            for budget in self._counting(pod):
                self._left[budget.key] -= pod.name not in budget.disrupted_pods

    def __bool__(self) -> bool:
        return bool(self._budgets)

    def allows(self, pods: Iterable[Pod], spent: Counter[str] | None = None) -> bool:
        """Whether the API would evict them all, after the evictions that cost `spent`."""
        pods = list(pods)
        if any(len(self._budgets_of(pod)) > 1 and not _passes_by(pod) for pod in pods):
            return False  # It answers 500, however much both budgets allow.
        return all(n + (spent[key] if spent else 0) <= self._left[key] for key, n in self.cost(pods).items())

    def cost(self, pods: Iterable[Pod]) -> Counter[str]:
        """How many disruptions their eviction takes from each budget."""
        return Counter(budget.key for pod in pods for budget in self._counting(pod))

    def _counting(self, pod: Pod) -> list[PodDisruptionBudget]:
        return [budget for budget in self._budgets_of(pod) if not _is_free(pod, budget)]

    def _budgets_of(self, pod: Pod) -> list[PodDisruptionBudget]:
        """An empty selector covers the whole namespace, pods without labels too."""
        if pod.uid not in self._covering:
            keys = self._by_namespace[pod.namespace].matching(pod.labels) if self._has_any(pod) else []
            self._covering[pod.uid] = [self._budgets[key] for key in keys]
        return self._covering[pod.uid]

    def _has_any(self, pod: Pod) -> bool:
        return pod.namespace in self._by_namespace

    @cached_property
    def _by_namespace(self) -> dict[str, SelectorMap[str]]:
        by_namespace: dict[str, SelectorMap[str]] = {}
        for key, budget in self._budgets.items():
            by_namespace.setdefault(budget.namespace, SelectorMap()).add(key, budget.selector)
        return by_namespace


def _passes_by(pod: Pod) -> bool:
    """The API looks at no budget for such a pod."""
    return pod.phase == "Pending" or pod.finished or pod.terminating


def _is_free(pod: Pod, budget: PodDisruptionBudget) -> bool:
    if budget.disruptions_allowed is None:  # With no status, every placed pod was counted as healthy.
        return pod.terminating
    return _passes_by(pod) or (pod.unready and budget.lets_unready_go)


def _allowed(budget: PodDisruptionBudget, cluster: Cluster) -> int:
    if budget.is_stale:
        return 0
    return min(disruptions_allowed(budget, cluster), MAX_DISRUPTED_PODS + 1 - len(budget.disrupted_pods))
