"""Builds and applies the two webhook configurations, which tell the API server when to call us.

The webhook fails closed, so its match conditions decide what is blocked while it is down: the creation of
a queued pod, a pod edit that it would refuse anyway, and a new spec for a Queue or PodGroup. A queued pod
costs one call, and any other pod none. kopf can manage these objects too, but it sets no namespace
selector, and removes the webhooks when any replica exits.
"""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from wattif.api import keys
from wattif.api.limits import MAX_RESOURCES
from wattif.api.types.custom import API_VERSION
from wattif.config.schema import DEFAULT_SCHEDULER
from wattif_kube import Client, Manifest, api_path
from wattif_operator.objects import MANAGER, NAME_LABEL, OWN_LABELS, WEBHOOK_CONFIGURATION
from wattif_operator.webhook.pod_keys import (
    FIXED_ANNOTATIONS,
    FIXED_LABELS,
    OWN_QUEUE_LABELS,
    QUEUE_ANNOTATIONS,
)

NAMESPACE_ANNOTATION = "wattif.dev/namespace"
"""Where the operator that registered the webhook keeps its Lease, for `wattif release` to find."""
TIMEOUT_SECONDS = 15

_API_VERSION = "admissionregistration.k8s.io/v1"
MUTATING, VALIDATING = "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"
PATHS = {
    kind: api_path(_API_VERSION, f"{kind.lower()}s", name=WEBHOOK_CONFIGURATION)
    for kind in (VALIDATING, MUTATING)
}


@dataclass(frozen=True, kw_only=True)
class Registration:
    namespace: str
    schedulers: Collection[str]
    queue_all: bool
    username: str
    """The operator's own, whose writes are not reviewed."""
    service: tuple[str, int] | None
    url: str

    async def apply(self, client: Client, bundle: str, annotated_namespaces: Collection[str]) -> None:
        """`annotated_namespaces` name their queue in Volcano's annotation, which no selector can see."""
        webhooks = {
            VALIDATING: self._validating(bundle),
            MUTATING: self._mutating(bundle, annotated_namespaces),
        }
        metadata = {
            "name": WEBHOOK_CONFIGURATION,
            "labels": OWN_LABELS,
            "annotations": {NAMESPACE_ANNOTATION: self.namespace},
        }
        for kind, path in PATHS.items():
            manifest = {"apiVersion": _API_VERSION, "kind": kind, "metadata": metadata}
            await client.apply(path, manifest | {"webhooks": webhooks[kind]}, MANAGER)

    def _mutating(self, bundle: str, annotated_namespaces: Collection[str]) -> list[Manifest]:
        may_wait = {
            "ours-or-may-opt-in": _runs_under([*self.schedulers, DEFAULT_SCHEDULER]),
            "not-wattif-itself": self._not_own_pod(),
            "not-bound": "object.spec.?nodeName.orValue('') == ''",
            "not-a-daemon": "!object.metadata.?ownerReferences.orValue([])"
            ".exists(owner, owner.kind == 'DaemonSet' && owner.?controller.orValue(false))",
        }
        asks = " || ".join(
            [
                _has_any("labels", FIXED_LABELS),
                _has_any("annotations", QUEUE_ANNOTATIONS),
                *([f"request.namespace in {_list(annotated_namespaces)}"] if annotated_namespaces else []),
                _is_wide(),
            ]
        )
        ours = _runs_under(self.schedulers)
        queued = f"{_has_any('labels', OWN_QUEUE_LABELS)} || {ours}" + (
            "" if self.queue_all else f" && ({asks})"
        )
        # The selectors exclude each other, so no pod is reviewed twice.
        return [
            self._webhook("pods", "pod", bundle, ["CREATE"], may_wait | {"queued": queued})
            | _namespaces("DoesNotExist"),
            self._webhook("namespace-pods", "pod", bundle, ["CREATE"], may_wait) | _namespaces("Exists"),
        ]

    def _validating(self, bundle: str) -> list[Manifest]:
        by_others = {
            "not-by-the-operator": f"request.userInfo.username != {json.dumps(self.username)}"
            f" || request.options.?fieldManager.orValue('') != '{MANAGER}'"
        }
        skips_the_queue = {
            "ours": _runs_under(self.schedulers),
            "changes-its-place": f"{_changes_any('labels', FIXED_LABELS)}"
            f" || {_changes_any('annotations', FIXED_ANNOTATIONS)}"
            f" || {_gated('oldObject')} && !{_gated('object')}",
        }
        new_spec = by_others | {"new-spec": "oldObject == null || object.spec != oldObject.spec"}
        return [
            self._webhook("pod-edits", "pod-edit", bundle, ["UPDATE"], skips_the_queue | by_others)
            | _namespaces(),
            self._webhook("queues", "queue", bundle, ["CREATE", "UPDATE"], new_spec),
            self._webhook("podgroups", "podgroup", bundle, ["CREATE", "UPDATE"], new_spec),
        ]

    def _not_own_pod(self) -> str:
        return (
            f"request.namespace != '{self.namespace}'"
            f" || object.metadata.?labels[?'{NAME_LABEL}'].orValue('') != '{OWN_LABELS[NAME_LABEL]}'"
        )

    def _webhook(
        self, name: str, handler: str, bundle: str, operations: list[str], conditions: Mapping[str, str]
    ) -> Manifest:
        api_version, resource = (API_VERSION, name) if name in ("queues", "podgroups") else ("v1", "pods")
        group, _, version = api_version.rpartition("/")
        rule = {
            "apiGroups": [group],
            "apiVersions": [version],
            "resources": [resource],
            "operations": operations,
        }
        return {
            "name": f"{name}.wattif.dev",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": "Fail",
            "timeoutSeconds": TIMEOUT_SECONDS,
            "clientConfig": {"caBundle": bundle} | self._endpoint(f"/{handler}"),
            "rules": [rule],
            "matchConditions": [{"name": key, "expression": value} for key, value in conditions.items()],
        }

    def _endpoint(self, path: str) -> Manifest:
        if self.service is None:
            return {"url": self.url + path}
        name, port = self.service
        return {"service": {"namespace": self.namespace, "name": name, "port": port, "path": path}}


def _namespaces(queue_label: str = "") -> Manifest:
    expressions: list[Manifest] = [
        {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-system"]}
    ]
    if queue_label:
        expressions.append({"key": keys.QUEUE, "operator": queue_label})
    return {"namespaceSelector": {"matchExpressions": expressions}}


def _list(texts: Collection[str]) -> str:
    return json.dumps(sorted(texts))


def _runs_under(schedulers: Collection[str]) -> str:
    return f"object.spec.schedulerName in {_list(schedulers)}"


def _is_wide() -> str:
    """An extended resource must have a limit, so counting limits finds a pod that names very many."""
    containers = "(object.spec.containers + object.spec.?initContainers.orValue([]))"
    return f"{containers}.map(each, size(each.?resources.?limits.orValue({{}}))).sum() > {MAX_RESOURCES}"


def _has_any(field: str, names: Collection[str]) -> str:
    return f"{_list(names)}.exists(key, object.metadata.?{field}[?key].hasValue())"


def _changes_any(field: str, names: Collection[str]) -> str:
    return f"{_list(names)}.exists(key, object.metadata.?{field}[?key] != oldObject.metadata.?{field}[?key])"


def _gated(pod: str) -> str:
    return f"{pod}.spec.?schedulingGates.orValue([]).exists(gate, gate.name == '{keys.GATE}')"
