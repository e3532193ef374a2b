"""The list of scored resources that NodeResourcesFit and NodeResourcesBalancedAllocation share."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

from wattif.api.resources import CPU, EPHEMERAL_STORAGE, MEMORY, Resources


class ResourceWeight(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    weight: Annotated[int, Meta(ge=0, le=100)] = 1
    """0 means 1."""


def scored_resources(
    configured: Sequence[ResourceWeight] | None, requests: Resources
) -> list[ResourceWeight]:
    """An extended resource counts only for a pod that requests it."""
    return [
        resource
        for resource in configured or (ResourceWeight(CPU), ResourceWeight(MEMORY))
        if resource.name in (CPU, MEMORY, EPHEMERAL_STORAGE) or requests.get(resource.name)
    ]
