"""Changes a PriorityClass's value. The field is immutable, so the class is deleted and created again.

The class that is to be created is first saved in a ConfigMap, and the entry is removed once it exists. So
after a crash in between, any replica can create the missing class from the ConfigMap.
"""

import json
import logging
import time
from typing import Any

from wattif.admission.queues.priority_classes import ORIGINAL_VALUE, may_recreate, original_value
from wattif.api.types.kinds import parse_object
from wattif.errors import WattifError
from wattif_kube import ApiError, Client, Manifest, api_path
from wattif_operator.objects import SAVED_CLASSES, create_if_absent, ensure_exists, path_of

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
_KEPT_METADATA = ("name", "labels", "annotations", "ownerReferences")


class ClassRecreator:
    def __init__(self, client: Client, namespace: str) -> None:
        self.unfinished: set[str] = set()
        """The classes that may be missing because of us."""
        self.replaced: dict[str, str] = {}
        """The UID that each class had when we last set out to delete it."""
        self._client = client
        self._namespace = namespace
        self._saved_path = api_path("v1", "configmaps", namespace, SAVED_CLASSES)

    async def saved(self) -> dict[str, Manifest]:
        """By name, the classes whose recreation has begun and not ended."""
        entries = (await self._client.find(self._saved_path) or {}).get("data", {})
        return {name: self._read(name, text) for name, text in entries.items()}

    async def repair(self) -> None:
        """Creates any class that a crash left missing. A standby may call it while the leader works."""
        for name, manifest in (await self.saved()).items():
            await self._put_back(name, manifest)

    async def finish(self, name: str) -> None:
        """Completes a recreation that was interrupted, if there is one."""
        if manifest := (await self.saved()).get(name):
            self.unfinished.add(name)
            await self._put_back(name, manifest)
            await self._save(name, None)
        self.unfinished.discard(name)

    async def set_value(self, name: str, value: int, original: int) -> float | None:
        """Recreates the class with `value`. `original` is its own value, and giving that restores it.

        Returns an upper bound on the seconds for which it was absent, or None if it was left alone.
        """
        if name in self.unfinished:
            await self.finish(name)
        path = path_of("PriorityClass", name)
        current = await self._client.find(path)
        if current is None or not _is_ours_to_change(current, original):
            return None
        marked = ORIGINAL_VALUE in current["metadata"].get("annotations", {})
        if current["value"] == value and marked == (value != original):
            return None
        wanted = _with_value(current, value, original)
        await ensure_exists(self._client, "ConfigMap", self._namespace, SAVED_CLASSES)
        self.unfinished.add(name)
        await self._save(name, json.dumps({"version": FORMAT_VERSION, "priorityClass": wanted}))
        started = time.perf_counter()
        await self._delete(current["metadata"])
        created = await create_if_absent(self._client, wanted)
        absent_seconds = time.perf_counter() - started
        await self._save(name, None)
        self.unfinished.discard(name)
        if not created:
            raise ApiError(f"POST {path}", 409, "someone else created the class in between")
        logger.info(
            "recreated the PriorityClass %s with the value %d",
            name,
            value,
            extra={"priority_class": name, "value": value, "absent_seconds": round(absent_seconds, 4)},
        )
        return absent_seconds

    async def _delete(self, metadata: Manifest) -> None:
        name = metadata["name"]
        unchanged = {key: metadata[key] for key in ("uid", "resourceVersion")}
        self.replaced[name] = metadata["uid"]
        try:
            await self._client.request("DELETE", path_of("PriorityClass", name), {"preconditions": unchanged})
        except ApiError as error:
            if not error.transient:  # We did not delete it, so it is not ours to bring back.
                del self.replaced[name]
                await self._save(name, None)
                self.unfinished.discard(name)
            raise

    async def _put_back(self, name: str, manifest: Manifest) -> None:
        if await create_if_absent(self._client, manifest):
            logger.warning("put back the PriorityClass %s, whose recreation had been cut short", name)

    async def _save(self, name: str, entry: str | None) -> None:
        await self._client.patch(self._saved_path, {"data": {name: entry}})

    def _read(self, name: str, text: str) -> Manifest:
        try:
            entry = json.loads(text)
            if entry["version"] == FORMAT_VERSION:
                return dict(entry["priorityClass"])
        except (ValueError, TypeError, KeyError):
            pass
        raise WattifError(
            f"the ConfigMap {self._namespace}/{SAVED_CLASSES} holds the PriorityClass {name!r} in a form "
            f"that is not version {FORMAT_VERSION}; make sure that the class exists, and remove the entry"
        )


def _with_value(current: Manifest, value: int, original: int) -> Manifest:
    """The class to create in place of `current`."""
    metadata: dict[str, Any] = {
        key: current["metadata"][key] for key in _KEPT_METADATA if key in current["metadata"]
    }
    annotations = {
        key: text for key, text in metadata.get("annotations", {}).items() if key != ORIGINAL_VALUE
    }
    metadata["annotations"] = annotations | ({} if value == original else {ORIGINAL_VALUE: str(original)})
    return current | {"metadata": metadata, "value": value}


def _is_ours_to_change(current: Manifest, original: int) -> bool:
    """Admission decided from a cache. Since then the class may have been replaced, or made the default."""
    if current["metadata"].get("finalizers"):
        logger.warning(
            "the PriorityClass %s has a finalizer, so it is not recreated", current["metadata"]["name"]
        )
        return False
    priority_class = parse_object(current)
    return may_recreate(priority_class) and original_value(priority_class) == original
