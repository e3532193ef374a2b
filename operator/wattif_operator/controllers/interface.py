"""What the leader needs of a controller, to run it on kopf and to catch what kopf misses."""

from collections.abc import Iterable, Set
from typing import Any, Protocol

import kopf

from wattif_operator.objects import ObjectRef


class ResourceController(Protocol):
    custom_resources: frozenset[str]
    """The plural of its CRD, if it has one."""

    def register(self, registry: kopf.OperatorRegistry) -> None:
        """Adds its handlers."""

    def known_objects(self) -> Iterable[ObjectRef]:
        """Those that kopf has reported, and not yet as deleted."""

    def unreported(self) -> Set[str]:
        """Identifies each object that admission knows, and kopf has yet to report."""

    async def on_deleted(self, uid: str | None, **_: Any) -> None:
        """It may be called twice for one object."""
