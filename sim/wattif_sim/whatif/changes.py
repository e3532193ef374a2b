"""Applies one `--vary` value, such as a plugin's weight or a node count, to a config or a scenario."""

import copy
import json
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from wattif.api.queue import Queue
from wattif.api.types.kinds import KINDS, parse_object
from wattif.errors import InputError
from wattif.reading.convert import did_you_mean, located
from wattif_sim.core.scenario import Scenario
from wattif_sim.whatif.node_counts import set_node_count

_RESOURCE_MAPS = ("deserved", "capability", "perResourceHour")


@dataclass(frozen=True)
class Change:
    key: str
    value: Any

    def __str__(self) -> str:
        return f"{self.key}={self.text}"

    @property
    def text(self) -> str:
        return self.value if isinstance(self.value, str) else json.dumps(self.value)

    def apply(self, document: dict[str, Any], scenario: Scenario) -> dict[str, Any]:
        """Returns the config document, changed in a copy, or else replaces fields of `scenario`."""
        kind, *path = self.key.split(".")
        with located(f"--vary {self}"):
            if kind == "seed":
                scenario.settings = replace(scenario.settings, seed=self._whole())
            elif kind == "nodes":
                set_node_count(scenario, ".".join(path), self._whole())
            elif kind == "queue":
                _set_queue_field(scenario, path, self.value)
            else:
                document = copy.deepcopy(document)
                document["profiles"] = document.get("profiles") or [{}]
                for profile in document["profiles"]:
                    if kind == "weight":
                        _set_weight(profile, path[0], self._whole())
                    else:
                        _set_argument(profile, path, self.value)
        return document

    def _whole(self) -> int:
        if type(self.value) is not int or self.value < 0:
            raise InputError("expected a whole number, 0 or more")
        return self.value


def _set_weight(profile: dict[str, Any], plugin: str, weight: int) -> None:
    """Weight 0 turns the plugin's score off."""
    score = profile.setdefault("plugins", {}).setdefault("score", {})
    for side in ("enabled", "disabled"):
        score[side] = [entry for entry in score.get(side, ()) if entry["name"] != plugin]
    if weight:
        score["enabled"].append({"name": plugin, "weight": weight})
    else:
        score["disabled"].append({"name": plugin})


def _set_argument(profile: dict[str, Any], path: list[str], value: Any) -> None:
    entries = profile.setdefault("pluginConfig", [])
    if not any(entry["name"] == path[0] for entry in entries):
        entries.append({"name": path[0]})
    _put(next(entry for entry in entries if entry["name"] == path[0]), ["args", *path[1:]], value)


def _set_queue_field(scenario: Scenario, path: list[str], value: Any) -> None:
    """`*` stands for every Queue that the files define."""
    name, *fields = path
    for index, part in enumerate(fields[:-1]):
        if part in _RESOURCE_MAPS:  # A resource's name may hold dots.
            fields[index + 1 :] = [".".join(fields[index + 1 :])]
            break
    if name not in scenario.queue_specs and not (name == "*" and scenario.queue_specs):
        raise InputError(f"no file defines a Queue {name!r}{did_you_mean(name, scenario.queue_specs)}")
    varied = {each: copy.deepcopy(spec) for each, spec in scenario.queue_specs.items() if name in ("*", each)}
    for spec in varied.values():
        _put(spec, fields, value)
    scenario.queue_specs = scenario.queue_specs | varied
    scenario.objects = [
        _with_spec(item, varied[item.name]) if isinstance(item, Queue) and item.name in varied else item
        for item in scenario.objects
    ]
    if recorded := scenario.recording:  # An edit of the Queue during the recording would undo the change.
        scenario.recording = replace(
            recorded,
            changes=lambda origin: [
                change
                for change in recorded.changes(origin)
                if not (isinstance(change.item, Queue) and change.item.name in varied)
            ],
        )


def _with_spec(queue: Queue, spec: dict[str, Any]) -> Queue:
    changed = parse_object(queue_manifest(queue.name, spec))
    assert isinstance(changed, Queue)
    return msgspec.structs.replace(changed, uid=queue.uid, ledger=queue.ledger)


def queue_manifest(name: str, spec: dict[str, Any]) -> dict[str, Any]:
    return {
        "apiVersion": KINDS["Queue"].api_version,
        "kind": "Queue",
        "metadata": {"name": name},
        "spec": spec,
    }


def _put(mapping: dict[str, Any], path: list[str], value: Any) -> None:
    for part in path[:-1]:
        if mapping.get(part) is None:
            mapping[part] = {}
        mapping = mapping[part]
        if not isinstance(mapping, dict):
            raise InputError(f"{part} has no fields; give its whole value")
    mapping[path[-1]] = value
