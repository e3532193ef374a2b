"""Finds a plugin's class by name: built in, from a file, or from an entry point.

Nothing is imported until a profile names it, so a run pays only for the plugins that it uses.
"""

import importlib
import pkgutil
import re
import sys
import traceback
import zlib
from collections.abc import Collection, Iterable
from functools import cached_property
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType

from wattif import plugins
from wattif.errors import InputError
from wattif.framework.interface import Plugin

ENTRY_POINT_GROUP = "wattif.plugins"
_IMPLICIT = ("HeldRoom",)


class Registry:
    def __init__(self, files: Iterable[Path], stock_names: Collection[str]) -> None:
        self._reserved = {*stock_names, *_IMPLICIT}
        self._modules = {
            module.name.title().replace("_", ""): f"{plugins.__name__}.{module.name}"
            for module in pkgutil.iter_modules(plugins.__path__)
        }
        self._from_files: dict[str, type[Plugin]] = {}
        self.files: dict[str, Path] = {}
        """The file of each plugin that came from one."""
        for path in {Path(path).resolve(): Path(path) for path in files}.values():
            for plugin in _classes_in(path):
                name = plugin.__name__
                if name in self.files or name in self._reserved or self._built_in(name):
                    other = self.files.get(name, "wattif or kube-scheduler")
                    raise InputError(f"{path}: a plugin named {name} is already in {other}; rename it")
                self._from_files[name], self.files[name] = plugin, path

    def find(self, name: str) -> type[Plugin] | None:
        """`Name/anything` is one more copy of the plugin `Name`, with args and a weight of its own."""
        base = name.partition("/")[0]
        if found := self._built_in(base):
            if name == base:
                return found
        elif base in self._reserved or not (found := self._from_files.get(base) or self._installed(base)):
            return None
        if found.__name__ == name and not found.in_tree:
            return found
        return type(name, (found,), {"in_tree": False})

    def names(self) -> list[str]:
        return sorted({*filter(self._built_in, self._modules), *self._from_files, *self._entry_points})

    def _built_in(self, name: str) -> type[Plugin] | None:
        if name not in self._modules or name in _IMPLICIT:
            return None
        found = getattr(importlib.import_module(self._modules[name]), name, None)
        return found if isinstance(found, type) and issubclass(found, Plugin) else None

    @cached_property
    def _entry_points(self) -> dict[str, set[EntryPoint]]:
        found: dict[str, set[EntryPoint]] = {}
        for entry in entry_points(group=ENTRY_POINT_GROUP):
            found.setdefault(entry.name, set()).add(entry)
        return found

    def _installed(self, name: str) -> type[Plugin] | None:
        if name not in self._entry_points:
            return None
        entry, *others = sorted(self._entry_points[name], key=lambda entry: entry.value)
        if others:
            raise InputError(f"both {entry.value} and {others[0].value} are installed as the plugin {name}")
        try:
            found = entry.load()
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise InputError(f"the plugin {name} ({entry.value}) can't be loaded: {cause}") from error
        if not (isinstance(found, type) and issubclass(found, Plugin)):
            raise InputError(f"the plugin {name} ({entry.value}) is no FilterPlugin or ScorePlugin")
        return found


def _classes_in(path: Path) -> list[type[Plugin]]:
    module = _run(path)
    classes = [
        value
        for name, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, Plugin)
        if value.__module__ == module.__name__ and name == value.__name__ and not name.startswith("_")
    ]
    if not classes:
        raise InputError(f"{path}: it defines no subclass of wattif.FilterPlugin or wattif.ScorePlugin")
    return classes


def _run(path: Path) -> ModuleType:
    # The name is the same in every process, as Numba's cache and pickle need.
    stem = re.sub(r"\W", "_", path.stem)
    module = ModuleType(f"wattif_plugin_{stem}_{zlib.crc32(bytes(path.resolve())):08x}")
    module.__file__ = str(path)
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    sys.modules[module.__name__] = module
    try:
        exec(compile(source, path, "exec"), vars(module))
    except SyntaxError as error:
        raise InputError(f"{error.filename or path}:{error.lineno or 1}: SyntaxError: {error.msg}") from error
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = next((f":{frame.lineno}" for frame in reversed(frames) if frame.filename == str(path)), "")
        raise InputError(f"{path}{line}: {type(error).__name__}: {error}") from error
    return module
