"""Finds where two replays of one case differ.

The CSV files must be the same byte for byte. In the summary, a later release may add fields and reword
sentences. Every other value must be equal: the summary has no wall-clock times.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

TABLES = ("events.csv", "pods.csv", "timeline.csv")


@dataclass(frozen=True)
class Difference:
    where: str
    release: object
    ours: object
    only_wording: bool = False

    def __str__(self) -> str:
        return f"{self.where}\n    release: {self.release}\n    ours:    {self.ours}"


def differences(release: Path, ours: Path) -> Iterator[Difference]:
    errors = [failure(folder) for folder in (release, ours)]
    if any(errors):
        yield Difference("the replay failed", *(error or "no error" for error in errors))
        return
    for name in TABLES:
        lines = zip_longest(*(_read(folder / name).splitlines(keepends=True) for folder in (release, ours)))
        for number, (theirs, mine) in enumerate(lines, 1):
            if theirs != mine:
                yield Difference(f"{name}, line {number}", theirs, mine)
                break
    yield from _in_summary("summary", summary(release), summary(ours))


def summary(results: Path) -> dict[str, Any]:
    return json.loads((results / "summary.json").read_text())


def failure(results: Path) -> str:
    """The traceback of a replay that raised or never ended."""
    return (_read(results / "error.txt") + _read(results / "endless.txt")).decode()


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def _in_summary(where: str, release: Any, ours: Any) -> Iterator[Difference]:
    if release == ours:
        return
    if isinstance(release, dict) and isinstance(ours, dict):
        # Some counts are keyed by a sentence, such as the reason that rows were left out.
        if any(map(_is_sentence, release)) and sorted(map(str, release.values())) == sorted(
            map(str, ours.values())
        ):
            yield Difference(where, release, ours, only_wording=True)
            return
        for key in release:
            yield from _in_summary(f"{where}.{key}", release[key], ours.get(key, "(absent)"))
    elif isinstance(release, list) and isinstance(ours, list) and len(release) == len(ours):
        for index, pair in enumerate(zip(release, ours, strict=True)):
            yield from _in_summary(f"{where}[{index}]", *pair)
    else:
        yield Difference(where, release, ours, only_wording=_is_sentence(release) and _is_sentence(ours))


def _is_sentence(value: object) -> bool:
    return isinstance(value, str) and " " in value
