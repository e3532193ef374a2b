"""What a sweep can vary, and the grid that `--vary KEY=VALUES` flags make."""

import copy
import json
import math
import re
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import msgspec

from wattif.errors import InputError
from wattif.model.queue import Queue
from wattif.reading.convert import did_you_mean, located
from wattif.reading.documents import parse_objects
from wattif.wire.kinds import KINDS, parse_object
from wattif_sim.inputs.draft import MAX_NODES
from wattif_sim.scenario import Scenario

MAX_VARIANTS = 10_000
KEYS = "weight.PLUGIN, args.PLUGIN.FIELD, queue.NAME.FIELD, nodes.GROUP or seed"

_PARTS = {"weight": (2, 2), "args": (3, 99), "queue": (3, 99), "nodes": (2, 99), "seed": (1, 1)}
_RESOURCE_MAPS = ("deserved", "capability", "perResourceHour")
_RANGE = re.compile(r"(-?\d{1,9})\.\.(-?\d{1,9})(?::([1-9]\d{0,8}))?")


@dataclass(frozen=True)
class Change:
    key: str
    value: Any

    def __str__(self) -> str:
        return f"{self.key}={self.value if isinstance(self.value, str) else json.dumps(self.value)}"

    def apply(self, document: dict[str, Any], scenario: Scenario) -> dict[str, Any]:
        """Changes the scenario in place, or returns a changed copy of the config's document."""
        kind, *path = self.key.split(".")
        with located(f"--vary {self}"):
            if kind == "seed":
                scenario.settings = replace(scenario.settings, seed=self._whole())
            elif kind == "nodes":
                _set_nodes(scenario, ".".join(path), self._whole())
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


def grid(flags: list[str]) -> list[tuple[Change, ...]]:
    axes = [_axis(flag) for flag in flags]
    keys = [axis[0].key for axis in axes]
    if repeated := [key for key in keys if keys.count(key) > 1]:
        raise InputError(f"--vary: {repeated[0]} is given twice; put all its values in one flag")
    if (size := math.prod(map(len, axes))) > MAX_VARIANTS:
        raise InputError(f"--vary: the grid has {size:,} variants, and the limit is {MAX_VARIANTS:,}")
    return list(product(*axes))


def _axis(flag: str) -> list[Change]:
    key, _, text = (part.strip() for part in flag.partition("="))
    kind, *path = key.split(".")
    fewest, most = _PARTS.get(kind, (0, 0))
    if not (fewest <= 1 + len(path) <= most and all(path)):
        hint = "" if kind in _PARTS else did_you_mean(kind, _PARTS)
        raise InputError(f"--vary {flag}: the key must be {KEYS}{hint}")
    if bounds := _RANGE.fullmatch(text):
        values = list(range(int(bounds[1]), int(bounds[2]) + 1, int(bounds[3] or 1))[: MAX_VARIANTS + 1])
    else:
        values = next(iter(parse_objects(f"values: [{text}]", f"--vary {key}"))).value["values"]
    if not values:
        raise InputError(f"--vary {flag}: expected values after the key, such as {key}=1,2,4 or {key}=1..4")
    return list({str(change): change for change in (Change(key, value) for value in values)}.values())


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
    for index, old in enumerate(scenario.objects):
        if isinstance(old, Queue) and name in ("*", old.name) and old.name in scenario.queue_specs:
            spec = scenario.queue_specs[old.name] = copy.deepcopy(scenario.queue_specs[old.name])
            _put(spec, fields, value)
            new = parse_object(queue_manifest(old.name, spec))
            if isinstance(new, Queue):
                scenario.objects[index] = msgspec.structs.replace(new, uid=old.uid, ledger=old.ledger)


def queue_manifest(name: str, spec: dict[str, Any]) -> dict[str, Any]:
    return {
        "apiVersion": KINDS["Queue"].api_version,
        "kind": "Queue",
        "metadata": {"name": name},
        "spec": spec,
    }


def _set_nodes(scenario: Scenario, name: str, count: int) -> None:
    """For an autoscaled group, the count is its upper bound."""
    names = [group.name for group in scenario.node_groups]
    if name not in names:
        raise InputError(f"there is no NodeGroup {name!r}{did_you_mean(name, names)}")
    if count > MAX_NODES:
        raise InputError(f"the limit is {MAX_NODES:,} nodes")
    group = scenario.node_groups[names.index(name)]
    bounds = group.autoscale and replace(group.autoscale, min=min(group.autoscale.min, count), max=count)
    start = min(group.count, count) if bounds else count
    scenario.node_groups[names.index(name)] = replace(group, count=start, autoscale=bounds)


def _put(mapping: dict[str, Any], path: list[str], value: Any) -> None:
    for part in path[:-1]:
        if mapping.get(part) is None:
            mapping[part] = {}
        mapping = mapping[part]
        if not isinstance(mapping, dict):
            raise InputError(f"{part} has no fields; give its whole value")
    mapping[path[-1]] = value
