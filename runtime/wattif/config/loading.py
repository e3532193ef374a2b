"""Loads a KubeSchedulerConfiguration from a file, a ConfigMap or a parsed document, and checks it."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from wattif.api import keys
from wattif.config.layout import Layout
from wattif.config.profiles import ProfileBuilder
from wattif.config.registry import Registry
from wattif.config.schema import API_VERSION, KIND, Point, WrittenConfig, WrittenProfile
from wattif.config.stock import TESTED_MINORS, Stock
from wattif.errors import InputError
from wattif.framework.profile import Profile
from wattif.reading.convert import convert, did_you_mean, located
from wattif.reading.documents import Located, parse_objects, read_objects

log = logging.getLogger(__name__)

DEFAULT_DOCUMENT: dict[str, Any] = {
    "apiVersion": API_VERSION,
    "kind": KIND,
    "profiles": [
        {
            "schedulerName": keys.SCHEDULER_NAME,
            "plugins": {"score": {"enabled": [{"name": "EnergyScore", "weight": 2}]}},
        }
    ],
}


@dataclass(frozen=True, eq=False)
class Config:
    profiles: dict[str, Profile]
    """By scheduler name, in the order written."""
    layouts: dict[str, Layout]
    """Every plugin of each profile, those that aren't modelled included."""
    document: dict[str, Any]
    """The KubeSchedulerConfiguration as written, without its empty keys."""
    kube_minor: int
    initial_backoff_seconds: int
    max_backoff_seconds: int
    notes: tuple[str, ...]
    """What is approximate or not modelled under this config."""

    def profile_for(self, scheduler_name: str) -> Profile | None:
        """The profile of a pod with this `schedulerName`. A pod with none gets the first."""
        return self.profiles.get(scheduler_name) if scheduler_name else next(iter(self.profiles.values()))


def load_config(
    path: Path | None,
    plugin_files: Iterable[Path] | None = (),
    skip_unknown: bool = False,
    kube_version: str | None = None,
) -> Config:
    """The config in a file, alone or in a ConfigMap. With no file, the default plugins and EnergyScore."""
    if path is None:
        return parse_config(DEFAULT_DOCUMENT, plugin_files, skip_unknown, kube_version)
    found = only_config(list(read_objects(Path(path))), str(path))
    return parse_config(found.value, plugin_files, skip_unknown, kube_version, found.where)


def parse_config(
    document: dict[str, Any],
    plugin_files: Iterable[Path] | None = (),
    skip_unknown: bool = False,
    kube_version: str | None = None,
    where: str = "",
) -> Config:
    if document.get("kind") == "ConfigMap":
        document, where = only_config([Located(document, where or "ConfigMap")], where or "ConfigMap")
    stock = Stock(kube_version)
    registry = Registry(plugin_files or (), stock.points)
    document = _tidied(document)
    with located(where):
        _check_points(document)
    written = convert(document, WrittenConfig, where)
    builder = ProfileBuilder(written, stock, registry, skip_unknown)
    if stock.minor not in TESTED_MINORS:
        builder.warn(
            f"the arithmetic for Kubernetes 1.{stock.minor} is not tested against its kube-scheduler"
        )
    for extender in written.extenders:
        builder.notes.append(f"the extender at {extender.url_prefix} is not modelled")
    profiles, layouts = {}, {}
    for index, profile in enumerate(written.profiles or (WrittenProfile(),)):
        with located(where), located(f"profiles[{index}]"):
            profiles[profile.name], layouts[profile.name] = builder.build(profile)
    _warn_of_unused_files(registry, layouts.values())
    return Config(
        profiles=profiles,
        layouts=layouts,
        document=document,
        kube_minor=stock.minor,
        initial_backoff_seconds=written.pod_initial_backoff_seconds,
        max_backoff_seconds=written.pod_max_backoff_seconds,
        notes=tuple(builder.notes),
    )


def only_config(objects: list[Located], name: str) -> Located:
    """The one config among `objects`, which may be inside a ConfigMap."""
    found = [config for each in objects for config in _configs_in(each)]
    if len(found) > 1:
        raise InputError(
            f"{name}: expected one {KIND}, but found them at {found[0].where} and {found[1].where}"
        )
    if not found:
        kinds = dict.fromkeys(str(each.value.get("kind") or "an object with no kind") for each in objects)
        seen = ", ".join(kinds) or "nothing"
        raise InputError(f"{name}: expected a {KIND}, alone or in a ConfigMap's data, but found {seen}")
    return found[0]


def _configs_in(item: Located) -> Iterator[Located]:
    kind, data = item.value.get("kind"), item.value.get("data")
    if kind == KIND or (not kind and "profiles" in item.value):
        yield item
    elif kind == "ConfigMap" and isinstance(data, dict):
        for key, text in data.items():
            if isinstance(text, str) and KIND in text:
                inner = parse_objects(text, f"{item.where}: data[{key}]")
                yield from (each for each in inner if each.value.get("kind") == KIND)


def _tidied(value: Any) -> Any:
    """kube-scheduler reads a key that is left empty as absent, and 2.0 as 2."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    if isinstance(value, dict):
        return {key: _tidied(item) for key, item in value.items() if item is not None}
    return [_tidied(item) for item in value] if isinstance(value, list) else value


def _check_points(document: dict[str, Any]) -> None:
    """Gives the misspelling of an extension point a better message than the schema would."""
    known = get_args(Point)
    profiles = document.get("profiles")
    for index, profile in enumerate(profiles if isinstance(profiles, list) else ()):
        plugins = profile.get("plugins") if isinstance(profile, dict) else None
        for point in map(str, plugins if isinstance(plugins, dict) else ()):
            if point not in known:
                hint = did_you_mean(point, known)
                raise InputError(f"profiles[{index}].plugins: unknown extension point {point!r}{hint}")


def _warn_of_unused_files(registry: Registry, layouts: Iterable[Layout]) -> None:
    enabled = {name.partition("/")[0] for layout in layouts for names in layout.values() for name in names}
    used = {path for name, path in registry.files.items() if name in enabled}
    for name, path in registry.files.items():
        if path not in used:
            log.warning("%s: no profile enables the plugin %s, so it has no effect", path, name)
