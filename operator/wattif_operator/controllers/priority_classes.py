"""The PriorityClass controller: recreates a class with the value that a queue's penalty gives it, restores
its own value when the penalty or the Queue goes, and puts back a class that a crash left missing.

`priority_classes/recreation.py` has the steps of a recreation. A class changes only once its queue's
ledger is saved, so a new leader never finds a lowered class without the charge that explains it.
"""

import asyncio
from collections.abc import Callable, Container, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import kopf

from wattif.admission.actions import ClassChange
from wattif_kube import Manifest
from wattif_operator.controllers.missed_deletions import exists, is_deleted
from wattif_operator.objects import ObjectRef
from wattif_operator.priority_classes.deployment_tools import manager_of
from wattif_operator.priority_classes.recreation import ClassRecreator
from wattif_operator.work_queue import WorkQueue

_RESOURCE = ("scheduling.k8s.io/v1", "priorityclasses")


class _WantedValue(NamedTuple):
    change: ClassChange
    ledger_saved: asyncio.Event | None


class PriorityClassController:
    """`on_recreated` is called after each recreation, with the seconds for which the class was absent."""

    custom_resources: frozenset[str] = frozenset()

    def __init__(
        self,
        recreator: ClassRecreator,
        work_queue: WorkQueue,
        on_recreated: Callable[[ClassChange, float], object],
    ) -> None:
        self._recreator = recreator
        self._work_queue = work_queue
        self._on_recreated = on_recreated
        self._known: dict[str, ObjectRef] = {}
        """By UID: kopf may report a class's new object before the deletion of its old one."""
        self._wanted: dict[str, _WantedValue] = {}
        self._managers: dict[str, str] = {}
        """By name. An entry outlives its class, or a Queue's warning would vanish during each recreation."""

    def known_objects(self) -> Iterable[ObjectRef]:
        return self._known.values()

    def unreported(self) -> set[str]:
        return self._wanted.keys() - {ref.name for ref in self._known.values()}

    def manager_of(self, name: str) -> str | None:
        """The deployment tool, such as Helm, that manages the class. Empty if none does, None if unknown."""
        if name in self._managers or any(ref.name == name for ref in self._known.values()):
            return self._managers.get(name, "")
        return None

    async def resume(self) -> None:
        """Finishes the recreations that an earlier leader began. kopf can't list a missing class."""
        for name in await self._recreator.saved():
            self._recreator.unfinished.add(name)
            self._reconcile(name)

    # What kopf reports

    def register(self, registry: kopf.OperatorRegistry) -> None:
        kopf.on.event(*_RESOURCE, when=exists, registry=registry)(self.on_changed)
        kopf.on.event(*_RESOURCE, when=is_deleted, registry=registry)(self.on_deleted)

    async def on_changed(self, event: Any, **_: Any) -> None:
        """A class was listed, created or changed. A value that was waiting for it is set now."""
        manifest: Manifest = event["object"]
        ref = ObjectRef.of(manifest)
        self._known[ref.uid] = ref
        self._managers.pop(ref.name, None)
        if manager := manager_of(manifest["metadata"]):
            self._managers[ref.name] = manager
        self._reconcile(ref.name)

    async def on_deleted(self, uid: str | None, **_: Any) -> None:
        """A class that we deleted is put back. One that its owner deleted stays deleted."""
        if ref := self._known.pop(uid or "", None):
            self._reconcile(ref.name)

    # What admission wants

    def want(self, changes: Iterable[ClassChange], ledgers_saved: Mapping[str, asyncio.Event]) -> None:
        """Each change replaces an earlier one of its class. `ledgers_saved` is by the queue's name."""
        for change in changes:
            self._wanted[change.name] = _WantedValue(change, ledgers_saved.get(change.queue))
            self._reconcile(change.name)

    def keep_wanted(self, existing: Container[str]) -> None:
        """Forgets the changes of all other classes, which their owners have deleted."""
        self._wanted = {name: wanted for name, wanted in self._wanted.items() if name in existing}

    # Reconciling

    def _reconcile(self, name: str) -> None:
        if name in self._wanted or name in self._recreator.unfinished:
            self._work_queue.submit(name, partial(self._put_back_and_set_value, name))

    async def _put_back_and_set_value(self, name: str) -> None:
        if name in self._recreator.unfinished:  # A class that is missing waits for no ledger.
            await self._recreator.finish(name)
        wanted = self._wanted.get(name)
        if wanted is None or not any(ref.name == name for ref in self._known.values()):
            return  # `on_changed` comes back to it.
        change, ledger_saved = wanted
        if ledger_saved is not None:
            await ledger_saved.wait()
        absent_seconds = await self._recreator.set_value(name, change.value, change.original)
        if self._wanted.get(name) is wanted:
            del self._wanted[name]
        if absent_seconds is not None:
            self._on_recreated(change, absent_seconds)
