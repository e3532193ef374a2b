"""LimitRange admission: gives containers their default requests and limits, and refuses pods out of range."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

from msgspec import field

from wattif.api.quantity import parse_thousandths
from wattif.api.types.kinds import as_json
from wattif.api.types.meta import ApiType, ObjectMeta, Quantities
from wattif.api.types.pod_spec import ApiPod, Container, PodSpec, ResourceRequirements
from wattif.api.types.requests import peak_amounts
from wattif.errors import InputError
from wattif.reading.convert import convert, located

_Amounts = dict[str, int]


class RefusedError(InputError):
    """The API server would not create this pod."""


class _Limit(ApiType, forbid_unknown_fields=True):
    type: Literal["Container", "Pod", "PersistentVolumeClaim"]
    min: Quantities = field(default_factory=dict)
    max: Quantities = field(default_factory=dict)
    default: Quantities = field(default_factory=dict)
    default_request: Quantities = field(default_factory=dict)
    max_limit_request_ratio: Quantities = field(default_factory=dict)


class _LimitRangeSpec(ApiType, forbid_unknown_fields=True):
    limits: tuple[_Limit, ...] = ()


class _LimitRange(ApiType):
    metadata: ObjectMeta = field(default_factory=ObjectMeta)
    spec: _LimitRangeSpec = field(default_factory=_LimitRangeSpec)


class LimitRanges:
    def __init__(self, manifests: Iterable[tuple[dict[str, Any], str]]) -> None:
        self._by_namespace: dict[str, list[_Limit]] = {}
        for manifest, where in manifests:
            if manifest["kind"] == "LimitRange":
                written = convert(as_json(manifest), _LimitRange, f"{where}: LimitRange")
                for index, limit in enumerate(written.spec.limits):
                    with located(f"{where}: LimitRange: spec.limits[{index}]"):
                        for quantities in (limit.min, limit.max, limit.default, limit.default_request):
                            _amounts(quantities)
                        _amounts(limit.max_limit_request_ratio)
                    self._by_namespace.setdefault(written.metadata.namespace or "default", []).append(limit)

    def __bool__(self) -> bool:
        return bool(self._by_namespace)

    def admit(self, manifest: dict[str, Any]) -> dict[str, Any]:
        """A valid Pod's manifest, with the defaults. Raises RefusedError."""
        limits = self._by_namespace.get((manifest.get("metadata") or {}).get("namespace") or "default")
        if not limits:
            return manifest
        manifest = dict(as_json(manifest))
        spec = manifest["spec"]
        for key in ("containers", "initContainers"):
            spec[key] = [_with_defaults(container, limits) for container in spec.get(key) or ()]
        for problem in _problems(convert(manifest, ApiPod, "").spec, limits):
            raise RefusedError(problem)
        return manifest


def _with_defaults(container: dict[str, Any], ranges: list[_Limit]) -> dict[str, Any]:
    resources: dict[str, Any] = container.get("resources") or {}
    limits = dict(resources.get("limits") or {})
    requests = limits | (resources.get("requests") or {})
    for limit in ranges:
        if limit.type == "Container":
            default = limit.max | limit.default
            limits = default | limits
            requests = limit.min | default | limit.default_request | requests
    return container | {"resources": resources | {"requests": requests, "limits": limits}}


def _problems(spec: PodSpec, ranges: list[_Limit]) -> Iterator[str]:
    containers = [
        (_amounts(container.resources.requests), _amounts(container.resources.limits))
        for container in (*(spec.containers or ()), *spec.init_containers)
    ]
    for requests, limits in containers:
        for resource, amount in limits.items():
            if requests.get(resource, 0) > amount:
                yield f"a container's {resource} request is above its limit"
    for limit in ranges:
        if limit.type == "Container":
            for requests, limits in containers:
                yield from _out_of_range(limit, requests, limits)
        elif limit.type == "Pod":
            yield from _out_of_range(limit, _of_pod(spec, "requests"), _of_pod(spec, "limits"))


def _out_of_range(limit: _Limit, requests: _Amounts, limits: _Amounts) -> Iterator[str]:
    for resource, least in _amounts(limit.min).items():
        if min(requests.get(resource, -1), limits.get(resource, least)) < least:
            yield f"the minimum {resource} for each {limit.type} is {limit.min[resource]}"
    for resource, most in _amounts(limit.max).items():
        if max(limits.get(resource, most + 1), requests.get(resource, 0)) > most:
            yield f"the maximum {resource} for each {limit.type} is {limit.max[resource]}"
    for resource, ratio in _amounts(limit.max_limit_request_ratio).items():
        if not 0 < 1000 * limits.get(resource, 0) <= ratio * requests.get(resource, 0):
            times = limit.max_limit_request_ratio[resource]
            yield f"each {limit.type} needs a {resource} limit of at most {times} times its request"


def _of_pod(spec: PodSpec, part: str) -> _Amounts:
    """The most that the pod's containers have at any one time."""

    def own(container: Container) -> _Amounts:
        return _amounts(getattr(container.resources, part))

    inits = [(own(container), container.is_sidecar) for container in spec.init_containers]
    peak = peak_amounts(list(map(own, spec.containers or ())), inits)
    return peak | _amounts(getattr(spec.resources or ResourceRequirements(), part))


def _amounts(quantities: Quantities) -> _Amounts:
    amounts = {}
    for resource, value in quantities.items():
        with located(resource):
            amounts[resource] = parse_thousandths(value)
    return amounts
