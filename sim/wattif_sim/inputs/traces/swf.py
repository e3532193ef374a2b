"""Reads the Parallel Workloads Archive's Standard Workload Format, and the Alea simulator's `.machines`."""

import re
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import islice
from typing import TextIO

from wattif.api.quantity import MAX_AMOUNT
from wattif.api.resources import CPU, MEMORY
from wattif.errors import InputError
from wattif.reading import limits
from wattif.reading.block import RowBlock, Spelling, to_number
from wattif.reading.text import open_text
from wattif_sim.core.scenario import NodeGroup, Scenario
from wattif_sim.inputs import cells
from wattif_sim.inputs.draft import MAX_NODES, Draft, trace_node
from wattif_sim.inputs.source import Source
from wattif_sim.inputs.store import JobStore, Rows

_FIELDS = (
    *("job", "submit", "wait", "run_time", "processors", "cpu_time", "memory_used", "processors_requested"),
    *("time_requested", "memory_requested", "status", "user", "group", "executable", "queue", "partition"),
    *("preceding_job", "think_time"),
)
_ALEA_FIELDS = ("placement", "queue_name", "pbs_request")
_MACHINE_FIELDS = ("id", "name", "nodes", "cpus", "speed", "memory")
_PARTIAL_RUNS = (2, 3, 4)
_BLOCK_ROWS = 2048

_JOB_LINE = re.compile(r"(?m)^[ \t]*\d+(?:[ \t]+-?[\d.,]+){17}(?:\s|$)")
_HEADER_LINE = re.compile(r"(?mi)^; *(?:Version|Computer|MaxJobs|UnixStartTime) *:")
_MACHINE_LINE = re.compile(r"\d+\s+\S+\s+\d+\s+\d+\s+[\d.,]+\s+\d+(?:\s|$)")
_START = re.compile(r"(?mi)^; *UnixStartTime *: *(\d{1,10})\s")
_PBS_NODES = re.compile(r"(?:^|\+)(\d{1,6}(?=[:+#]|$))?")

_to_count = cells.whole(-1, cells.MAX_MEMBERS)


def recognises(source: Source) -> bool:
    return not source.is_document and bool(_HEADER_LINE.search(source.head) or _JOB_LINE.search(source.head))


def recognises_machines(source: Source) -> bool:
    lines = [line.strip() for line in source.head.split("\n") if not _is_comment(line)]
    return bool(lines and _MACHINE_LINE.match(lines[0])) and len(lines[0].split()) < len(_FIELDS) // 2


def read_machines(source: Source, draft: Draft) -> None:
    for block in _blocks(source, _MACHINE_FIELDS):
        for line, name, count, cpus, kibibytes in zip(
            block.lines,
            block.texts("name"),
            block.values("nodes", cells.whole(0, MAX_NODES)),
            block.values("cpus", cells.whole(1, cells.MAX_MEMBERS)),
            block.values("memory", cells.whole(0, 2**50)),
            strict=True,
        ):
            template = trace_node(name, 1000 * cpus, 1024 * kibibytes)
            draft.add_node_group(NodeGroup(name, count, template), f"{source.path}:{line}")
        if len(set(block.values("speed", to_number))) > 1:
            draft.note(f"The speeds in {source.path.name} aren't used: a job takes as long on any node.")


def read(source: Source, draft: Draft) -> None:
    start = int(header[1]) if (header := _START.search(source.head)) else 0
    sizes = _node_sizes(draft.scenario)
    store = JobStore()
    for block in _blocks(source, _FIELDS, _ALEA_FIELDS):
        block = _usable(block, draft)
        pods = list(
            map(
                partial(_pods, sizes),
                _processors(block),
                block.values("memory_requested", _memory),
                block.texts("pbs_request"),
            )
        )
        rows = Rows(
            names=[f"job-{number}" for number in block.texts("job")],
            submits=[start + seconds for seconds in block.values("submit", cells.to_time)],
            durations=block.values("run_time", cells.to_time),
            members=[members for members, _, _ in pods],
            millicores=[millicores for _, millicores, _ in pods],
            memory_bytes=[memory for _, _, memory in pods],
            queues=["" if user == "-1" else f"user-{user}" for user in block.texts("user")],
            expected_seconds=[s if s > 0 else None for s in block.values("time_requested", cells.to_time)],
        )
        store.add(rows)
        if any(block.texts("pbs_request")):
            draft.note("SWF jobs with a PBS request have a pod for each node, and their memory is in bytes.")
        else:
            draft.note("An SWF job is split into the fewest equal pods that fit the cluster's largest node.")
            if set(block.texts("preceding_job")) - {"-1"}:
                draft.note("SWF jobs don't wait for their preceding jobs.")
    store.finish(source, draft, dated=bool(start))


def _is_comment(line: str) -> bool:
    return line.lstrip()[:1] in ("", ";", "#")


def _blocks(source: Source, fields: tuple[str, ...], optional: tuple[str, ...] = ()) -> Iterator[RowBlock]:
    """Fields are separated by any run of spaces and tabs, which `str.split` handles and `csv` doesn't."""
    names, spelling = fields + optional, Spelling(" ", lambda: iter(()))
    padding = [""] * len(optional)
    with open_text(source.path) as stream:
        numbered = _numbered_rows(stream, str(source.path), len(fields))
        while some := list(islice(numbered, _BLOCK_ROWS)):
            columns = zip(*((row + padding)[: len(names)] for _, row in some), strict=True)
            by_name = dict(zip(names, map(list, columns), strict=True))
            yield RowBlock(str(source.path), [line for line, _ in some], by_name, spelling)


def _numbered_rows(stream: TextIO, name: str, width: int) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(iter(partial(stream.readline, limits.MAX_LINE_CHARACTERS), ""), 1):
        if len(line) == limits.MAX_LINE_CHARACTERS:
            raise InputError(f"{name}:{number}: the line is longer than the limit of 1 MiB")
        if not _is_comment(line):
            if len(row := line.split()) < width:
                raise InputError(f"{name}:{number}: the line has {len(row)} fields and not {width}")
            yield number, row


def _usable(block: RowBlock, draft: Draft) -> RowBlock:
    partial_runs = [status in _PARTIAL_RUNS for status in block.values("status", to_number)]
    block = cells.without(block, partial_runs, "part of a job's run, which its summary line covers", draft)
    undated = [seconds < 0 for seconds in block.values("submit", cells.to_time)]
    block = cells.without(block, undated, "job without a submit time", draft)
    instant = [seconds <= 0 for seconds in block.values("run_time", cells.to_time)]
    block = cells.without(block, instant, "job without a run time", draft)
    return cells.without(block, [count <= 0 for count in _processors(block)], "job without processors", draft)


def _processors(block: RowBlock) -> list[int]:
    used, requested = block.values("processors", _to_count), block.values("processors_requested", _to_count)
    return [first if first > 0 else second for first, second in zip(used, requested, strict=True)]


def _memory(text: str) -> int:
    amount = to_number(text)
    if amount > 2**50:
        raise InputError(f"{text!r} is too much memory")
    return max(round(amount), 0)


def _node_sizes(scenario: Scenario) -> frozenset[tuple[int, int]]:
    nodes = [*scenario.nodes, *(group.template for group in scenario.node_groups)]
    return frozenset(
        (node.allocatable.get(CPU, 0) // 1000, node.allocatable.get(MEMORY, 0)) for node in nodes
    )


@lru_cache(maxsize=4096)
def _pods(
    node_sizes: frozenset[tuple[int, int]], processors: int, memory: int, pbs_request: str
) -> tuple[int, int, int | None]:
    """A job's number of pods, and the millicores and bytes of each."""
    if pbs_request:
        # `2:ppn=8+1:ppn=4` is three nodes. In these logs, memory is in bytes for the whole job.
        members = sum(int(count or 1) for count in _PBS_NODES.findall(pbs_request))
        members, total_bytes = min(max(members, 1), processors), memory
    else:
        each = 1024 * memory
        fits = max((min(cpus, room // each) if each else cpus for cpus, room in node_sizes), default=1)
        members, total_bytes = -(-processors // max(fits, 1)), each * processors
    return members, 1000 * processors // members, min(total_bytes // members, MAX_AMOUNT) or None
