"""wattif's own workload table: one row for each job."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from wattif.errors import InputError
from wattif.model.objects import PriorityClass
from wattif.model.quantity import parse_amount
from wattif.model.resources import CPU, MEMORY
from wattif.reading.block import Block, to_number
from wattif.reading.convert import closest
from wattif.reading.numbers import plain_number
from wattif.reading.table import Table
from wattif_sim.inputs import cells
from wattif_sim.inputs.draft import Draft
from wattif_sim.inputs.source import Source
from wattif_sim.inputs.store import JobStore, Rows

_REQUIRED = ("name", "submit", "duration", "cpu", "memory")
_OPTIONAL = ("gpu", "members", "queue", "priority", "expected_duration", "max_delay")
_to_millicores = partial(parse_amount, CPU)
_to_bytes = partial(parse_amount, MEMORY)
_to_priority = cells.whole(-(2**31), 2**31 - 1)


def recognises(source: Source) -> bool:
    return source.table(_REQUIRED, at_least=3) is not None


def read(source: Source, draft: Draft) -> None:
    table = source.required_table(_REQUIRED)
    _check_other_columns(table, draft)
    store = JobStore()
    dated = None
    for block in table.blocks():
        if dated is None:
            dated = _is_date(block.cells["submit"][0])
            if not dated and _are_day_numbers(cells.seconds(block, "submit")):
                cause = "these look like a spreadsheet's day numbers; format them as dates and save again"
                raise block.error(0, "submit", cause)
        store.add(_rows(block, dated, draft))
    store.finish(source, draft, dated=bool(dated))


def _check_other_columns(table: Table, draft: Draft) -> None:
    absent = [column for column in _OPTIONAL if column not in table.columns]
    others = [column for column in table.columns if column and column not in _REQUIRED + _OPTIONAL]
    for column in others:
        if meant := closest(column, absent, cutoff=0.8):
            raise InputError(f"{table.where}: unknown column {column!r}; did you mean {meant!r}?")
    if others:
        draft.note(f"Columns of {table.path.name} that wattif doesn't read: {', '.join(others)}.")


def _is_date(cell: str) -> bool:
    for parse in (to_number, cells.to_seconds):
        with suppress(InputError):
            parse(plain_number(cell, "."))
            return False
    return sum(map(str.isdigit, cell)) >= 3 and len(cell) >= 6


def _are_day_numbers(values: list[float]) -> bool:
    """Days of this century since 1900, whose long fractions all come to whole seconds."""
    whole_seconds = all(abs(math.remainder(value * 86_400, 1)) < 0.001 for value in values)
    long_fractions = any(round(value, 4) != value for value in values)
    return whole_seconds and long_fractions and min(values) > 36_526 and max(values) < 73_050


def _rows(block: Block, dated: bool, draft: Draft) -> Rows:
    rows = Rows(
        names=cells.names(block, "name"),
        submits=block.dates("submit") if dated else cells.seconds(block, "submit"),
        durations=cells.seconds(block, "duration"),
        millicores=block.values("cpu", _to_millicores),
        memory_bytes=block.values("memory", _to_bytes),
    )
    if "gpu" in block.cells:
        rows.gpus = block.optional("gpu", cells.whole(0, 1_000_000), 0)
    if "members" in block.cells:
        rows.members = block.optional("members", cells.whole(1, cells.MAX_MEMBERS), 1)
    if "queue" in block.cells:
        rows.queues = block.texts("queue")
    if "priority" in block.cells:
        priorities = block.optional("priority", _priority_reader(draft), (0, ""))
        rows.priorities = [value for value, _ in priorities]
        rows.priority_classes = [name for _, name in priorities]
    if "expected_duration" in block.cells:
        rows.expected_seconds = block.optional("expected_duration", cells.to_seconds, None)
    if "max_delay" in block.cells:
        rows.max_delay_seconds = block.optional("max_delay", cells.to_seconds, None)
    return rows


def _priority_reader(draft: Draft) -> Callable[[str], tuple[int, str]]:
    classes = draft.cluster.objects(PriorityClass)

    def read_priority(text: str) -> tuple[int, str]:
        if text in classes:
            return classes[text].value, text
        if text[0].isalpha():
            raise InputError(f"{text[:40]!r} is neither a number nor a PriorityClass of the cluster files")
        return _to_priority(text), ""

    return read_priority
