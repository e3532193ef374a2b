"""What all API types share: the base struct, object metadata and label values."""

from collections.abc import Mapping
from datetime import UTC, datetime

from msgspec import Struct

from wattif.api.frozen import EMPTY, FrozenMap

Scalar = str | bool | int | float | None
"""A string to Kubernetes, though YAML reads an unquoted `90` or `true` as something else."""
Quantities = dict[str, str | int | float]


class ApiType(Struct, rename="camel", gc=False):
    """Fields that a struct doesn't declare are skipped without being decoded."""


class OwnerReference(ApiType):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class ObjectMeta(ApiType):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str | int = ""
    labels: dict[str, Scalar] = {}
    annotations: dict[str, Scalar] = {}
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    owner_references: tuple[OwnerReference, ...] = ()
    deletion_grace_period_seconds: int | None = None
    finalizers: tuple[str, ...] = ()
    generation: int = 0

    def controller(self) -> OwnerReference | None:
        for owner in self.owner_references:
            if owner.controller:
                return owner
        return None


def text(value: Scalar) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    return "" if value is None else str(value)


def texts(values: Mapping[str, Scalar]) -> FrozenMap[str]:
    return FrozenMap({key: text(value) for key, value in values.items()}) if values else EMPTY


def seconds(moment: datetime) -> float:
    """Seconds since the epoch. A time with no zone is in UTC."""
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
