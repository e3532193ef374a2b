"""Namespaces, priority classes, disruption budgets, Services and controllers as they are written."""

import re
from collections.abc import Callable
from typing import TypeVar

from msgspec import field

from wattif.api import keys
from wattif.api.frozen import FrozenMap
from wattif.api.objects import (
    NAMESPACE_NAME,
    Namespace,
    PodDisruptionBudget,
    PodSelection,
    PriorityClass,
    Share,
)
from wattif.api.selector import Selector
from wattif.api.types.constraints import LabelSelector, label_selector
from wattif.api.types.meta import ApiType, ObjectMeta, Scalar, text, texts
from wattif.api.types.pod_spec import PreemptionPolicy, Priority
from wattif.api.types.pods import VOLCANO_QUEUE
from wattif.errors import InputError

S = TypeVar("S", bound=PodSelection)


class ApiObject(ApiType):
    metadata: ObjectMeta = field(default_factory=ObjectMeta)


def convert_namespace(written: ApiObject) -> Namespace:
    meta = written.metadata
    labels = FrozenMap(texts(meta.labels) | {NAMESPACE_NAME: meta.name})
    return Namespace(meta.name, labels, labels.get(keys.QUEUE) or text(meta.annotations.get(VOLCANO_QUEUE)))


class ApiPriorityClass(ApiObject):
    value: Priority = 0
    global_default: bool = False
    preemption_policy: PreemptionPolicy = "PreemptLowerPriority"


def convert_priority_class(written: ApiPriorityClass) -> PriorityClass:
    meta = written.metadata
    preempts = written.preemption_policy != "Never"
    return PriorityClass(meta.name, written.value, preempts, written.global_default, texts(meta.annotations))


class LabelsSpec(ApiType):
    selector: dict[str, Scalar] = {}

    def convert(self) -> Selector:
        return Selector.of(texts(self.selector))


class SelectorSpec(ApiType):
    selector: LabelSelector | None = None

    def convert(self) -> Selector:
        return label_selector(self.selector)


class ApiSetByLabels(ApiObject):
    """A Service or a ReplicationController."""

    spec: LabelsSpec = field(default_factory=LabelsSpec)


class ApiSetBySelector(ApiObject):
    """A ReplicaSet or a StatefulSet."""

    spec: SelectorSpec = field(default_factory=SelectorSpec)


def pod_set_converter(kind: type[S]) -> Callable[[ApiSetByLabels | ApiSetBySelector], S]:
    return lambda written: kind(
        written.metadata.namespace or "default", written.metadata.name, written.spec.convert()
    )


class BudgetSpec(SelectorSpec):
    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    unhealthy_pod_eviction_policy: str = ""


class BudgetStatus(ApiType):
    disruptions_allowed: int | None = None
    disrupted_pods: dict[str, object] = {}
    observed_generation: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0


class ApiBudget(ApiObject):
    spec: BudgetSpec = field(default_factory=BudgetSpec)
    status: BudgetStatus = field(default_factory=BudgetStatus)


def convert_budget(written: ApiBudget) -> PodDisruptionBudget:
    status, always = written.status, written.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
    return PodDisruptionBudget(
        written.metadata.namespace or "default",
        written.metadata.name,
        written.spec.convert(),
        status.disruptions_allowed,
        frozenset(status.disrupted_pods),
        _share(written.spec.min_available, "spec.minAvailable"),
        _share(written.spec.max_unavailable, "spec.maxUnavailable"),
        is_stale=status.disruptions_allowed is not None
        and status.observed_generation < written.metadata.generation,
        lets_unready_go=always or status.current_healthy >= status.desired_healthy > 0,
    )


def _share(value: int | str | None, path: str) -> Share | None:
    if value is None:
        return None
    match = re.fullmatch(r"([0-9]{1,10})(%?)", str(value))
    if match is None:
        raise InputError(f"{path}: {value!r} is neither a number of pods nor a percentage")
    return Share(int(match[1]), percent=bool(match[2]))
