"""Reads Alibaba's 2017 cluster trace: `batch_task`, and optionally `batch_instance` and `server_event`.

The files have no header of their own, so each is recognised by its width and its status column.
"""

import math
from collections.abc import Sequence
from functools import partial

from wattif.errors import InputError
from wattif.reading.block import RowBlock
from wattif.reading.table import Table
from wattif_sim.core.scenario import NodeEvent
from wattif_sim.inputs import cells
from wattif_sim.inputs.draft import Draft, trace_node
from wattif_sim.inputs.source import Source
from wattif_sim.inputs.store import JobStore, Rows

_MACHINES = ("time", "machine", "event", "detail", "cpus", "memory", "disk")
_TASKS = ("start", "end", "job", "task", "instances", "status", "cpu", "memory")
_INSTANCES = ("start", "end", "job", "task", "machine", "status", "try", "tries", "", "", "", "")
_MACHINE_EVENTS = ("add", "softerror", "harderror")
_STATUSES = ("terminated", "waiting", "running", "failed", "ready", "cancelled", "interrupted")
_FULL_MEMORY_BYTES = 128 * 2**30
"""What a normalised memory of 1 is taken to be, since the trace doesn't say."""

_to_id = cells.whole(0, 2**53)
_to_status = cells.one_of(_STATUSES)
_to_machine_event = cells.one_of(_MACHINE_EVENTS)


def recognises(source: Source) -> bool:
    return _table(source) is not None


def _table(source: Source) -> tuple[tuple[str, ...], Table] | None:
    for columns in (_INSTANCES, _TASKS, _MACHINES):  # Widest first, since last cells may be empty.
        if table := source.rows(partial(_is_row, columns)):
            return columns, table.named(columns)
    return None


def _is_row(columns: Sequence[str], row: Sequence[str]) -> bool:
    if (
        len(row) < len(columns)
        or any(row[len(columns) :])
        or (row[0] and not row[0].strip("-")[:1].isdigit())
    ):
        return False
    return row[2].lower() in _MACHINE_EVENTS if columns is _MACHINES else row[5].lower() in _STATUSES


def read(sources: list[Source], draft: Draft) -> None:
    files: dict[tuple[str, ...], list[tuple[Source, Table]]] = {_MACHINES: [], _TASKS: [], _INSTANCES: []}
    for source in sources:
        if not (found := _table(source)):
            raise InputError(f"{source.path}: no row is one of batch_task, batch_instance or server_event")
        columns, table = found
        if columns is not _MACHINES and not source.is_workload:
            raise InputError(
                f"{source.path}: this is a workload (alibaba-2017), but it was given as a cluster"
            )
        files[columns].append((source, table))
    for _, table in files[_MACHINES]:
        _read_machines(table, draft)
    if files[_INSTANCES]:
        if not files[_TASKS]:
            path = files[_INSTANCES][0][0].path
            raise InputError(f"{path}: instances have no requests; give batch_task.csv as a workload too")
        requests = _task_requests([table for _, table in files[_TASKS]])
        for source, table in files[_INSTANCES]:
            _read_instances(source, table, requests, draft)
    else:
        for source, table in files[_TASKS]:
            _read_tasks(source, table, draft)
    draft.note("Alibaba 2017 normalises memory; 1 is taken to be 128Gi.")


def _millicores(text: str) -> int:
    return round(10 * cells.to_amount(text))  # The trace counts hundredths of a core.


def _bytes(text: str) -> int:
    share = cells.to_amount(text)
    if share > 1:
        raise InputError(f"{text!r} is not a share between 0 and 1")
    return int(share * _FULL_MEMORY_BYTES)


def _read_machines(table: Table, draft: Draft) -> None:
    rows = [
        row
        for block in table.blocks()
        for row in zip(
            block.values("time", cells.to_time),
            block.values("machine", _to_id),
            block.values("event", _to_machine_event),
            block.optional("cpus", cells.to_amount, None),
            block.optional("memory", _bytes, None),
            block.lines,
            strict=True,
        )
    ]
    present: set[str] = set()
    for time, machine, event, cpus, memory, line in sorted(rows, key=lambda row: row[0]):
        name, where, time = f"machine-{machine}", f"{table.path}:{line}", max(time, 0)
        if event != "add" and name not in present:
            draft.leave_out("error of a machine that is unknown or down already")
        elif event != "add":
            present.remove(name)
            draft.add_event(NodeEvent(time, "fail", name), where)
        elif cpus is None or memory is None:
            draft.leave_out("machine without CPUs or memory")
        else:
            present.add(name)
            draft.add_event(NodeEvent(time, "add", name, trace_node(name, round(1000 * cpus), memory)), where)


def _read_tasks(source: Source, table: Table, draft: Draft) -> None:
    store = JobStore(gang=False)
    for block in table.blocks():
        unfinished = [status != "terminated" for status in block.values("status", _to_status)]
        block = cells.without(
            block, unfinished, "task that didn't terminate, so its length is unknown", draft
        )
        block = cells.without(
            block, [None in each for each in _requests(block)], "task without requests", draft
        )
        counts = block.optional("instances", cells.whole(0, cells.MAX_MEMBERS), 0)
        block = cells.without(block, [not count for count in counts], "task without instances", draft)
        block, submits, durations = _with_spans(block, "task", draft)
        rows = Rows(
            names=[f"job{job}-task{task}" for job, task in _task_ids(block)],
            submits=submits,
            durations=durations,
            millicores=block.values("cpu", _millicores),
            memory_bytes=block.values("memory", _bytes),
            members=block.values("instances", _to_id),
        )
        store.add(rows)
    store.finish(source, draft)
    draft.note("Without batch_instance, every instance of an Alibaba 2017 task lasts as long as the task.")


def _task_requests(tables: list[Table]) -> dict[tuple[int, int], tuple[int, int]]:
    return {
        task: (millicores, memory)
        for table in tables
        for block in table.blocks()
        for task, (millicores, memory) in zip(_task_ids(block), _requests(block), strict=True)
        if millicores is not None and memory is not None
    }


def _read_instances(
    source: Source, table: Table, requests: dict[tuple[int, int], tuple[int, int]], draft: Draft
) -> None:
    store = JobStore()
    for block in table.blocks():
        unknown = [task not in requests for task in _task_ids(block)]
        block = cells.without(block, unknown, "instance of a task that is unknown or has no requests", draft)
        block, submits, durations = _with_spans(block, "instance", draft)
        tasks = _task_ids(block)
        rows = Rows(
            names=[
                f"job{job}-task{task}-{number}" for number, (job, task) in enumerate(tasks, len(store) + 1)
            ],
            submits=submits,
            durations=durations,
            millicores=[requests[task][0] for task in tasks],
            memory_bytes=[requests[task][1] for task in tasks],
        )
        store.add(rows)
    store.finish(source, draft)


def _task_ids(block: RowBlock) -> list[tuple[int, int]]:
    return list(zip(block.optional("job", _to_id, -1), block.optional("task", _to_id, -1), strict=True))


def _requests(block: RowBlock) -> list[tuple[int | None, int | None]]:
    return list(
        zip(block.optional("cpu", _millicores, None), block.optional("memory", _bytes, None), strict=True)
    )


def _with_spans(block: RowBlock, noun: str, draft: Draft) -> tuple[RowBlock, list[float], list[float]]:
    """The rows that last some time, with their submit times and durations."""
    starts, ends = (block.optional(column, cells.to_time, math.nan) for column in ("start", "end"))
    # An instance that began before the trace has a start of 0, which says nothing of its length.
    lasting = [end > start and (start > 0 or noun == "task") for start, end in zip(starts, ends, strict=True)]
    spans = [(start, end) for start, end, lasts in zip(starts, ends, lasting, strict=True) if lasts]
    if any(start < 0 for start, _ in spans):
        draft.note("Alibaba 2017 tasks created before the trace begins are submitted at time 0.")
    reason = f"{noun} without a start and a later end"
    block = cells.without(block, [not lasts for lasts in lasting], reason, draft)
    return block, [max(start, 0.0) for start, _ in spans], [end - start for start, end in spans]
