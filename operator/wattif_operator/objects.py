"""The API objects that the operator keeps, and how it addresses and signs its writes."""

from datetime import UTC, datetime

from wattif.api.types.kinds import KINDS
from wattif_kube import ApiError, Client, Manifest, api_path
from wattif_kube.client import JSON_PATCH

NAMESPACE = "wattif-system"
LEASE = "wattif-operator"
CERTIFICATE_SECRET = "wattif-webhook"
SAVED_CLASSES = "wattif-priority-classes"
WEBHOOK_CONFIGURATION = "wattif"

NAME_LABEL = "app.kubernetes.io/name"
OWN_LABELS = {NAME_LABEL: "wattif"}

MANAGER = "wattif-operator"
AS_OPERATOR = {"fieldManager": MANAGER}
"""With the operator's own account, this lets a write past the webhook, which may be down or busy."""


def path_of(kind: str, name: str = "", namespace: str = "", subresource: str = "") -> str:
    return api_path(KINDS[kind].api_version, KINDS[kind].plural, namespace, name, subresource)


def lease_path(namespace: str) -> str:
    return api_path("coordination.k8s.io/v1", "leases", namespace, LEASE)


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


async def create_if_absent(client: Client, manifest: Manifest) -> bool:
    """Says whether it was absent."""
    path = path_of(manifest["kind"], namespace=manifest["metadata"].get("namespace", ""))
    try:
        await client.request("POST", path, manifest, AS_OPERATOR)
    except ApiError as error:
        if error.reason != "AlreadyExists":
            raise
        return False
    return True


async def ensure_exists(client: Client, kind: str, namespace: str, name: str) -> Manifest:
    """A Secret or ConfigMap, made empty if need be. Unlike a POST, an apply can be granted by name."""
    path = api_path("v1", f"{kind.lower()}s", namespace, name)
    empty = {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "labels": OWN_LABELS}}
    return await client.find(path) or await client.apply(path, empty, MANAGER)


async def replace_status(client: Client, path: str, uid: str, status: Manifest) -> None:
    """Replaces a status whole, but never that of a later object with the same name."""
    patch = [
        {"op": "test", "path": "/metadata/uid", "value": uid},
        {"op": "add", "path": "/status", "value": _without_nulls(status)},
    ]
    await client.request("PATCH", f"{path}/status", patch, AS_OPERATOR, JSON_PATCH)


def _without_nulls(values: Manifest) -> Manifest:
    return {
        key: _without_nulls(value) if isinstance(value, dict) else value
        for key, value in values.items()
        if value is not None
    }
