"""Reads a table of a grid's carbon intensity over time.

Grid operators each publish their own headings and units, so the columns are found by keyword.
"""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wattif.energy.carbon.series import MAX_INTENSITY, Series
from wattif.errors import InputError
from wattif.reading.block import RowBlock, to_number
from wattif.reading.table import Table, find_table

_TIME = re.compile(r"(?<![a-z])(date|time|datetime|timestamp|start|from)(?![a-z])")
# In order of preference: a table may have both what was forecast and what came about.
_INTENSITY = tuple(map(re.compile, ("actual", "intensity", "co2|co₂|carbon", "^(value|ci)$")))
_NOT_INTENSITY = re.compile(r"percent|%|index|free|(?<![a-z])date")
_GRAMS_IN = {"kg/kwh": 1000.0, "t/mwh": 1000.0, "lb/mwh": 0.45359237, "lbs/mwh": 0.45359237}
_UNIT = re.compile(r"(?<![a-z])(kg|t|lbs?)_?(?:co2[a-z_]*?)?_?(?:/|per)_?([km]wh)")
_UNIX_TIME = re.compile(r"\d{9,10}(\.\d*)?|\d{12,13}")
_LAST_TIMESTAMP = 2**33


def read_series(path: Path) -> Series:
    """Rows may come in any order. One without a value is a gap."""
    table = find_table(path, lambda names: bool(_time_columns(names) and _intensity_columns(names)))
    if table is None:
        raise InputError(f"{path}: expected a table with a header such as 'time,carbon intensity'")
    column, *others = _intensity_columns(table.columns)
    if others:
        raise InputError(f"{table.where}: {column!r} or {others[0]!r} may be the intensity; delete one")
    unit = _UNIT.search(column)
    grams = _GRAMS_IN.get(f"{unit[1]}/{unit[2]}", 1.0) if unit else 1.0
    points: dict[float, float] = {}
    for block in table.blocks():
        values = block.optional(column, _to_intensity, None)
        for row, (timestamp, value) in enumerate(zip(_timestamps(table, block), values, strict=True)):
            if value is not None and points.setdefault(timestamp, value) != value:
                cause = "its time has come before with another value; give each region a table, in UTC"
                raise block.error(row, column, cause)
    if not points:
        raise InputError(f"{path}: the table has no values")
    timestamps, intensities = np.array(sorted(points.items())).T
    return Series(timestamps.copy(), grams * intensities)


def _time_columns(names: Sequence[str]) -> list[str]:
    return [name for name in names if _TIME.search(name) and "zone" not in name]


def _intensity_columns(names: Sequence[str]) -> list[str]:
    names = [name for name in names if not _NOT_INTENSITY.search(name)]
    return next(filter(None, (list(filter(pattern.search, names)) for pattern in _INTENSITY)), [])


def _timestamps(table: Table, block: RowBlock) -> list[float]:
    column = _time_columns(table.columns)[0]
    if {"date", "time"} <= set(table.columns):
        column = "date"
        joined = map(" ".join, zip(block.texts("date"), block.texts("time"), strict=True))
        block = RowBlock(block.name, block.lines, {column: list(joined)}, block.spelling)
    if all(map(_UNIX_TIME.fullmatch, block.texts(column))):
        timestamps = [
            number / 1000 if number > 1e11 else number for number in map(float, block.texts(column))
        ]
    else:
        timestamps = block.dates(column)
    for row, timestamp in enumerate(timestamps):
        if not 0 <= timestamp < _LAST_TIMESTAMP:
            raise block.error(row, column, "the date is not between the years 1970 and 2242")
    return timestamps


def _to_intensity(text: str) -> float | None:
    number = to_number(text)
    if not 0 <= number <= MAX_INTENSITY:
        raise InputError(f"{text[:40]!r} is not an intensity from 0 to {MAX_INTENSITY:.0f}")
    return number
