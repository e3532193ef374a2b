"""The pods that kube-scheduler spreads a pod away from when it states no constraints of its own."""

from wattif.api.bounded import BoundedCache
from wattif.api.objects import PodSelection, ReplicaSet, ReplicationController, Service, StatefulSet
from wattif.api.pod import PodShape
from wattif.api.selector import EVERYTHING, Selector
from wattif.cache.cluster import Cluster
from wattif.cache.topology.selector_map import SelectorMap

MAX_SHAPES = 16_384

_CONTROLLERS: dict[str, type[PodSelection]] = {
    kind.__name__: kind for kind in (ReplicaSet, StatefulSet, ReplicationController)
}


class DefaultSelectors:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._revision = -1
        self._services: dict[str, SelectorMap[str]] = {}
        """By namespace, each made on first use: the keys of its Services."""
        self._known = BoundedCache[PodShape, Selector](MAX_SHAPES)

    def of(self, shape: PodShape) -> Selector:
        """The selectors of the pod's Services and of its controller, together."""
        if self._revision != self._cluster.revision:
            self._revision = self._cluster.revision
            self._known.clear()
            self._services.clear()
        selector = self._known.get(shape)
        return self._known.keep(shape, self._combined(shape)) if selector is None else selector

    def _services_in(self, namespace: str) -> SelectorMap[str]:
        if namespace not in self._services:
            found = self._services[namespace] = SelectorMap()
            for key, service in self._cluster.objects(Service).items():
                if service.namespace == namespace:
                    found.add(key, service.selector)
        return self._services[namespace]

    def _combined(self, shape: PodShape) -> Selector:
        services, matching = (
            self._cluster.objects(Service),
            self._services_in(shape.namespace).matching(shape.labels),
        )
        selector = Selector.all_of(services[key].selector for key in matching)
        if shape.controller is not None:
            kind, name = shape.controller
            if controller := self._cluster.objects(_CONTROLLERS[kind]).get(f"{shape.namespace}/{name}"):
                if isinstance(controller, ReplicationController):  # Its values replace a Service's.
                    replaced = {requirement.key for requirement in controller.selector.requirements}
                    selector = Selector(tuple(r for r in selector.requirements if r.key not in replaced))
                selector &= controller.selector
        return selector


def default_selector(cluster: Cluster, shape: PodShape) -> Selector:
    """With no requirements where nothing selects the pod."""
    if shape.controller is None and not cluster.objects(Service):
        return EVERYTHING
    return cluster.memo(DefaultSelectors, lambda: DefaultSelectors(cluster)).of(shape)
