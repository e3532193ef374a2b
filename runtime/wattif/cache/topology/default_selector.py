"""The pods that kube-scheduler spreads a pod away from when it states no constraints of its own."""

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
        self._services = SelectorMap[Service]()
        self._known: dict[PodShape, Selector] = {}

    def of(self, shape: PodShape) -> Selector:
        """The selectors of the pod's Services and of its controller, together."""
        if self._revision != self._cluster.revision or len(self._known) >= MAX_SHAPES:
            self._start_over()
        selector = self._known.get(shape)
        if selector is None:
            selector = self._known[shape] = self._combined(shape)
        return selector

    def _start_over(self) -> None:
        self._revision = self._cluster.revision
        self._known.clear()
        self._services = SelectorMap()
        for service in self._cluster.objects(Service).values():
            self._services.add(service, service.selector)

    def _combined(self, shape: PodShape) -> Selector:
        selector = EVERYTHING
        for service in self._services.matching(shape.labels):
            if service.namespace == shape.namespace:
                selector &= service.selector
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
