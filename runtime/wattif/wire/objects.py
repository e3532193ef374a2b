"""Namespaces, priority classes, disruption budgets, Services and controllers as they are written."""

import re
from collections.abc import Callable
from typing import TypeVar

from msgspec import field

from wattif import keys
from wattif.errors import InputError
from wattif.model.frozen import FrozenMap
from wattif.model.objects import NAMESPACE_NAME, Namespace, PodDisruptionBudget, PodSet, PriorityClass, Share
from wattif.model.selector import Selector
from wattif.wire.constraints import LabelSelector, label_selector
from wattif.wire.meta import ObjectMeta, Scalar, Wire, text, texts
from wattif.wire.pod_spec import PreemptionPolicy, Priority
from wattif.wire.pods import VOLCANO_QUEUE

S = TypeVar("S", bound=PodSet)


class WireObject(Wire):
    metadata: ObjectMeta = field(default_factory=ObjectMeta)


def convert_namespace(wire: WireObject) -> Namespace:
    meta = wire.metadata
    labels = FrozenMap(texts(meta.labels) | {NAMESPACE_NAME: meta.name})
    return Namespace(meta.name, labels, labels.get(keys.QUEUE) or text(meta.annotations.get(VOLCANO_QUEUE)))


class WirePriorityClass(WireObject):
    value: Priority = 0
    global_default: bool = False
    preemption_policy: PreemptionPolicy = "PreemptLowerPriority"


def convert_priority_class(wire: WirePriorityClass) -> PriorityClass:
    meta = wire.metadata
    preempts = wire.preemption_policy != "Never"
    return PriorityClass(meta.name, wire.value, preempts, wire.global_default, texts(meta.annotations))


class LabelsSpec(Wire):
    selector: dict[str, Scalar] = {}

    def convert(self) -> Selector:
        return Selector.of(texts(self.selector))


class SelectorSpec(Wire):
    selector: LabelSelector | None = None

    def convert(self) -> Selector:
        return label_selector(self.selector)


class WireSetByLabels(WireObject):
    """A Service or a ReplicationController."""

    spec: LabelsSpec = field(default_factory=LabelsSpec)


class WireSetBySelector(WireObject):
    """A ReplicaSet or a StatefulSet."""

    spec: SelectorSpec = field(default_factory=SelectorSpec)


def pod_set_converter(kind: type[S]) -> Callable[[WireSetByLabels | WireSetBySelector], S]:
    return lambda wire: kind(wire.metadata.namespace or "default", wire.metadata.name, wire.spec.convert())


class BudgetSpec(SelectorSpec):
    min_available: int | str | None = None
    max_unavailable: int | str | None = None


class BudgetStatus(Wire):
    disruptions_allowed: int | None = None
    disrupted_pods: dict[str, object] = {}


class WireBudget(WireObject):
    spec: BudgetSpec = field(default_factory=BudgetSpec)
    status: BudgetStatus = field(default_factory=BudgetStatus)


def convert_budget(wire: WireBudget) -> PodDisruptionBudget:
    return PodDisruptionBudget(
        wire.metadata.namespace or "default",
        wire.metadata.name,
        wire.spec.convert(),
        wire.status.disruptions_allowed,
        frozenset(wire.status.disrupted_pods),
        _share(wire.spec.min_available, "spec.minAvailable"),
        _share(wire.spec.max_unavailable, "spec.maxUnavailable"),
    )


def _share(value: int | str | None, path: str) -> Share | None:
    if value is None:
        return None
    match = re.fullmatch(r"([0-9]{1,10})(%?)", str(value))
    if match is None:
        raise InputError(f"{path}: {value!r} is neither a number of pods nor a percentage")
    return Share(int(match[1]), percent=bool(match[2]))
