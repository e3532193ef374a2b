"""HorizontalPodAutoscaler: sets a controller's replicas from the load that its annotations describe."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from wattif.api.quantity import parse_thousandths
from wattif.api.resources import CPU
from wattif.api.types.meta import ApiType
from wattif.errors import InputError
from wattif.reading.convert import did_you_mean, located
from wattif_sim.controllers.context import ControllerContext
from wattif_sim.controllers.controller import Controller
from wattif_sim.controllers.load import Load, read_load
from wattif_sim.controllers.manifest import MAX_PODS, Manifest
from wattif_sim.controllers.replicas import Scalable
from wattif_sim.controllers.scaling_rules import Behavior, Damper, Rules
from wattif_sim.core import sim_keys
from wattif_sim.core.clock import without_float_error

Positive = Annotated[int, Meta(ge=1, le=MAX_PODS)]


class _Reference(ApiType):
    kind: str
    name: str


class _Target(ApiType, forbid_unknown_fields=True):
    type: Literal["Utilization", "AverageValue"] = "Utilization"
    average_utilization: Positive | None = None
    average_value: str | float | None = None


class _Resource(ApiType):
    name: str
    target: _Target


class _Metric(ApiType):
    type: str
    resource: _Resource | None = None


class _PodAutoscalerSpec(ApiType):
    scale_target_ref: _Reference
    max_replicas: Positive
    min_replicas: Positive = 1
    metrics: tuple[_Metric, ...] = ()
    target_cpu_percent: Positive = field(default=80, name="targetCPUUtilizationPercentage")
    behavior: Behavior | None = None


@dataclass(frozen=True)
class _Gauge:
    """One metric to follow. `target` and `limit` are in multiples of a pod's request."""

    load: Load
    target: float
    limit: float
    in_percent: bool

    def ratio(self, age_seconds: float, running: int, counted: int) -> float:
        """Use over target, when `running` pods share the load and `counted` are averaged."""
        use = min(self.limit, self.load.of_each(age_seconds, running)) * running / counted
        return (math.floor(100 * use + 1e-9) / 100 if self.in_percent else use) / self.target


class PodAutoscaler(Controller):
    def __init__(self, manifest: Manifest, context: ControllerContext) -> None:
        super().__init__(manifest, context)
        self._spec = spec = manifest.spec(_PodAutoscalerSpec)
        if spec.min_replicas > spec.max_replicas:
            raise InputError(f"spec.minReplicas is {spec.min_replicas}, which is more than maxReplicas")
        self._settings = self.context.settings.pod_autoscaler
        self._damper = Damper(spec.behavior)
        behavior = spec.behavior or Behavior()
        with located("spec.behavior"):
            self._band = 1 - self._tolerance(behavior.scale_down), 1 + self._tolerance(behavior.scale_up)
        self._target = self._find_target()
        self._gauges = self._read_gauges(self._target) if self._target else []
        self.endless = bool(self._gauges)
        self._scans = self._added = self._removed = self._peak = 0

    def _tolerance(self, rules: Rules) -> float:
        return (
            self._settings.tolerance if rules.tolerance is None else parse_thousandths(rules.tolerance) / 1000
        )

    def _find_target(self) -> Scalable | None:
        reference, controllers = self._spec.scale_target_ref, self.context.controllers
        target = controllers.get((reference.kind, self.manifest.namespace, reference.name))
        if isinstance(target, Scalable):
            return target
        hint = did_you_mean(reference.name, {name for _, _, name in controllers} - {reference.name})
        self.note(f"scales nothing: the workload has no {reference.kind} {reference.name}{hint}".rstrip("?"))
        return None

    def _read_gauges(self, target: Scalable) -> list[_Gauge]:
        default = _Metric(
            "Resource", _Resource(CPU, _Target(average_utilization=self._spec.target_cpu_percent))
        )
        gauges = []
        for index, metric in enumerate(self._spec.metrics or (default,)):
            if metric.resource is None or metric.resource.name not in sim_keys.LOAD:
                self.note(f"has a metric of type {metric.type} that isn't modelled")
            elif gauge := self._gauge(target, metric.resource, f"spec.metrics[{index}].resource.target"):
                gauges.append(gauge)
        return gauges

    def _gauge(self, target: Scalable, resource: _Resource, where: str) -> _Gauge | None:
        name, wanted, template = resource.name, resource.target, target.template
        load = read_load(self.manifest.metadata.annotations | template.annotations, name)
        if load is None:
            self.note(f"has no {name} load to follow; give its target the annotation {sim_keys.LOAD[name]}")
            return None
        each = [container.resources for container in template.containers]
        requests = [parse_thousandths((item.limits | item.requests).get(name, 0)) for item in each]
        if not all(requests):
            self.note(f"can't follow {name}, because a container of its target has no request for it")
            return None
        limits = [parse_thousandths(item.limits.get(name, 0)) or math.inf for item in each]
        with located(where):
            level = (wanted.average_utilization or 0) / 100
            if wanted.type == "AverageValue":
                level = parse_thousandths(wanted.average_value or 0) / sum(requests)
            if not level:
                raise InputError(f"the type {wanted.type} needs a value above 0")
        return _Gauge(load, level, sum(limits) / sum(requests), wanted.type == "Utilization")

    def create(self) -> None:
        super().create()
        if self._target is not None:
            self._scan(self._target)

    def sync(self) -> None:
        """Does nothing, since it acts only when it scans."""

    def _scan(self, target: Scalable) -> None:
        spec, current = self._spec, target.replicas
        if target.exists and current:
            if not self._peak:
                self._damper.note_proposal(self.clock.now, current)
            wanted = current
            if spec.min_replicas <= current <= spec.max_replicas and self.context.may_recur():
                wanted = self._damped(target)
            self._scale(target, max(spec.min_replicas, min(spec.max_replicas, wanted)))
        if self._gauges or not target.exists:
            self._scans += 1
            time = without_float_error(self.created_at + self._scans * self._settings.scan_seconds)
            self.clock.at(time, lambda: self._scan(target), background=True)

    def _damped(self, target: Scalable) -> int:
        running = sum(run.start is not None for run in target.runs.values())
        if not (running and self._gauges):
            return target.replicas
        proposal = max(self._proposal(gauge, target, running) for gauge in self._gauges)
        return self._damper.damp(self.clock.now, target.replicas, proposal)

    def _proposal(self, gauge: _Gauge, target: Scalable, running: int) -> int:
        age, current, (low, high) = self.clock.now - target.created_at, target.replicas, self._band
        ratio, counted = gauge.ratio(age, running, running), running
        if ratio > 1 and running < len(target.runs):
            # Pods that haven't started count as idle, so those on their way aren't asked for twice.
            counted = len(target.runs)
            ratio = gauge.ratio(age, running, counted)
            if ratio < 1 or ratio * counted < current:
                return current
        return current if low - 1e-9 <= ratio <= high + 1e-9 else math.ceil(ratio * counted - 1e-9)

    def _scale(self, target: Scalable, replicas: int) -> None:
        self._peak = max(self._peak, replicas, target.replicas)
        if change := replicas - target.replicas:
            self._damper.note_change(self.clock.now, change)
            self._added += max(0, change)
            self._removed += max(0, -change)
            target.replicas = replicas
            target.sync()

    def figures(self) -> dict[str, Any]:
        return {"replicas_added": self._added, "replicas_removed": self._removed, "peak_replicas": self._peak}
