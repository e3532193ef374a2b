"""Finds the nodes that the cluster can do without: empty ones, and with `drain` those whose pods can move."""

import math
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from wattif.api.drain_protection import drain_protection
from wattif.api.keys import SAFE_TO_EVICT, SCALE_DOWN_DISABLED
from wattif.api.node import Node
from wattif.api.pod import Pod
from wattif.api.resources import CPU, GPU, MEMORY
from wattif.cache.cluster import Cluster
from wattif.framework.interface import Mask
from wattif.framework.runtime import Framework
from wattif.preemption.budgets import Budgets
from wattif_sim.autoscaler.pools import Pools
from wattif_sim.core.run import Run
from wattif_sim.core.scenario import AutoscalerSettings

MAX_RESTARTS = 10
"""A moved pod runs again from its beginning, so one that could be moved for ever might never end."""


class ScaleDown:
    def __init__(
        self,
        cluster: Cluster,
        frameworks: Mapping[str, Framework],
        pools: Pools,
        ready_nodes: Mapping[str, Node],
        runs: Mapping[str, Run],
        settings: AutoscalerSettings,
    ) -> None:
        self._frameworks = frameworks
        self._ready_nodes = ready_nodes
        self._runs = runs
        self._cluster = cluster
        self._pools = pools
        self._settings = settings

    def is_candidate(self, name: str) -> bool:
        """Whether the node is empty or, with `drain`, underused."""
        node = self._ready_nodes.get(name)
        if (
            node is None
            or name in self._pools.upcoming
            or node.annotations.get(SCALE_DOWN_DISABLED) == "true"
        ):
            return False
        if all(pod.belongs_to_node for pod in self._cluster.pods_on(name)):
            return True
        return self._settings.drain and self._utilization(node) < self._settings.utilization_threshold

    def _utilization(self, node: Node) -> float:
        """A node with cards is judged by them alone."""
        pods = self._cluster.pods_on(node.name)
        return max(
            sum(pod.requests.get(resource, 0) for pod in pods) / max(1, node.allocatable.get(resource, 0))
            for resource in ((GPU,) if node.allocatable.get(GPU) else (CPU, MEMORY))
        )

    def unneeded(self, candidates: Iterable[str], in_use: Collection[str]) -> list[str]:
        """Those that could all go together, earlier ones by preference. Call it inside a trial."""
        cluster = self._cluster
        kept = {*in_use, *(node for _, node in cluster.holds.values())}
        spare = {pool: len(pool.members) - pool.bounds.min for pool in self._pools.all}
        loads = {
            name: [pod for pod in cluster.pods_on(name) if not pod.belongs_to_node]
            for name in candidates
            if name not in kept
        }
        budgets = Budgets(cluster) if any(loads.values()) else None
        unneeded: list[str] = []
        moved: list[Pod] = []
        for name in sorted(loads, key=lambda name: bool(loads[name])):
            pool, pods = self._pools.of_node[name], loads[name]
            if name in kept or spare[pool] <= 0:
                continue
            if pods:
                if not (budgets and all(map(self._may_move, pods)) and budgets.allows([*moved, *pods])):
                    continue
                if not (targets := self._move(pods, self._outside([*unneeded, name]), self._outside(loads))):
                    continue
                kept |= targets
                moved += pods
            spare[pool] -= 1
            unneeded.append(name)
        return unneeded

    def _may_move(self, pod: Pod) -> bool:
        run = self._runs.get(pod.uid)
        if run is None or run.resident or run.start is None or run.job.pinned_to:
            return False
        if {**pod.annotations, **drain_protection(pod)}.get(SAFE_TO_EVICT) == "false":
            return False
        return run.job.duration == math.inf or run.earlier_runs < MAX_RESTARTS

    def _outside(self, names: Iterable[str]) -> Mask:
        rows = self._cluster.rows
        mask = np.ones(len(rows), np.bool_)
        mask[[rows[name] for name in (*names, *self._pools.upcoming) if name in rows]] = False
        return mask

    def _move(self, pods: list[Pod], allowed: Mask, preferred: Mask) -> set[str]:
        """Moves all the pods or none, and returns where they went."""
        cluster = self._cluster
        targets = set()
        with cluster.trial() as trial:
            for pod in pods:
                cluster.remove(pod.uid)
            for pod in sorted(pods, key=lambda pod: (-pod.priority, pod.created, pod.name)):
                framework = self._frameworks[pod.shape.scheduler_name]
                target = framework.select(pod, preferred) or framework.select(pod, allowed)
                if target is None:
                    return set()
                cluster.place(pod, target)
                targets.add(target)
            trial.commit()
        return targets
