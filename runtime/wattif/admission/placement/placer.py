"""The placer: the one place where a gang is given nodes.

`Placer.assign` is the one loop behind admitting, replanning, holding room, the search for victims, "could it
ever fit?" and "why doesn't it fit?". They differ only in their strategy. A single pod needs no loop, and
neither do identical pods on empty nodes, so those take a shortcut.

The placer works on a trial of the cluster and changes nothing. Its caller decides what to do with the answer.
"""

from collections.abc import Sequence

from wattif.admission.placement.capacity import Capacity
from wattif.admission.placement.strategies import (
    AvoidNodes,
    BestScore,
    FirstFit,
    GivenNodes,
    PlacementStrategy,
)
from wattif.admission.workload.pod_sets import Assignment, Gang
from wattif.api.pod import Pod
from wattif.cache.cluster import Cluster
from wattif.cache.nodes import Nodes
from wattif.framework.decision import active_filters
from wattif.framework.interface import Reads
from wattif.framework.runtime import Framework

_BEST_SCORE, _FIRST_FIT = BestScore(), FirstFit()


class Placer:
    """`frameworks` has one for each profile, all on the same cluster. The first is the default."""

    def __init__(self, frameworks: Sequence[Framework]) -> None:
        self.cluster = frameworks[0].cluster
        self.frameworks = {"": frameworks[0]} | {each.profile.name: each for each in frameworks}
        self.capacity = Capacity(self.cluster, lambda pod: self.framework(pod).need(pod))
        self._empty: Placer | None = None
        self._empty_epoch = -1

    def framework(self, pod: Pod) -> Framework:
        return self.frameworks.get(pod.shape.scheduler_name) or self.frameworks[""]

    def assign(self, gang: Gang, strategy: PlacementStrategy) -> Assignment | None:
        """Places the pods one by one, so that each sees those before it. None if any finds no node."""
        assignment = {}
        with self.cluster.trial():
            for pod in strategy.order(gang):
                node = strategy.choose(self.framework(pod), pod)
                if node is None:
                    return None
                self.cluster.place(pod, node)
                assignment[pod.uid] = node
        return assignment

    # The cluster as it is

    def place(self, gang: Gang, released: Sequence[str] = ()) -> Assignment | None:
        """The best nodes for the gang now, if it may also use the room held for the pods in `released`."""
        capacity = self.capacity
        if len(gang.pods) == 1 and not (released or gang.avoid or gang.min_resources):
            return self._place_one(gang.pods[0])
        if not capacity.might_fit(gang, capacity.held_except(released)):
            return None
        with self.cluster.trial():
            if not self._might_fit_after_release(gang, released):
                return None
            if gang.avoid:
                return self.assign(gang, AvoidNodes(gang.avoid)) or self._pack(gang)
            return self._place_one(gang.pods[0]) if len(gang.pods) == 1 else self._pack(gang)

    def place_as_held(self, gang: Gang, held: Assignment) -> Assignment | None:
        """The nodes held for the gang, if it fits there now. Going by scores, `place` can miss them."""
        with self.cluster.trial():
            return (
                self.assign(gang, GivenNodes(held)) if self._might_fit_after_release(gang, [*held]) else None
            )

    def _might_fit_after_release(self, gang: Gang, released: Sequence[str]) -> bool:
        for uid in released:
            self.cluster.release(uid)
        return self.capacity.might_fit(gang, self.capacity.all_held())

    def _place_one(self, pod: Pod) -> Assignment | None:
        """One pod needs no trial."""
        node = self.framework(pod).select(pod)
        return None if node is None else {pod.uid: node}

    def _pack(self, gang: Gang) -> Assignment | None:
        assignment = self.assign(gang, _BEST_SCORE)
        if assignment is None and len({each.shape.requests for each in gang.pod_sets}) > 1:
            return self.assign(gang, _FIRST_FIT)
        return assignment

    # The same nodes with no pods

    @property
    def empty(self) -> "Placer":
        if self._empty is None or self._empty_epoch != self.cluster.epoch:
            self._empty_epoch = self.cluster.epoch
            cluster = Cluster(self.cluster.nodes)
            profiles = dict.fromkeys(each.profile for each in self.frameworks.values())
            self._empty = Placer([Framework(cluster, profile) for profile in profiles])
        return self._empty

    def could_ever_fit(self, gang: Gang) -> bool:
        """Whether the gang would fit if every node were empty."""
        if gang.fits_empty[0] != self.cluster.epoch:
            if gang.min_resources or gang.depends_on_pods or not _alike(gang):
                empty = self.empty
                short = empty.capacity.short_of_min_resources(gang, empty.capacity.all_held())
                fits = short is None and empty._pack(gang.without_pod_affinity()) is not None
            else:
                fits = self._has_nodes_for(gang.pods[0], len(gang.pods))
            gang.fits_empty = self.cluster.epoch, fits
        return gang.fits_empty[1]

    def _has_nodes_for(self, pod: Pod, count: int) -> bool:
        """Under an autoscaler the nodes change all the time, and this spares building the empty cluster."""
        framework, nodes = self.framework(pod), Nodes(self.cluster)
        filters = [each for each in active_filters(framework.profile, pod, nodes) if each.reads is Reads.NODE]
        return self.capacity.fit_when_empty(pod, count, framework.calls.passing(filters, pod, nodes).rows)


def _alike(gang: Gang) -> bool:
    """Whether its pods need the same of a node, and only compete for its resources."""
    shapes = [each.shape for each in gang.pod_sets]
    kinds = {(shape.requests, shape.node_requirements, shape.tolerations) for shape in shapes}
    return len(kinds) == 1 and not any(shape.host_ports for shape in shapes)
