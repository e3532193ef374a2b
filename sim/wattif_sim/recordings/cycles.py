"""Reads the operator's cycles from a recording: when each ran, and how far it had read."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from wattif.api.types.meta import seconds
from wattif.marks.cycles import CycleMark
from wattif_sim.recordings.format import Header, Synced
from wattif_sim.recordings.lines import read_lines


class RecordedCycle(NamedTuple):
    at: float
    """Seconds since the recording's start, by the operator's clock. It is negative for an earlier cycle."""
    read: Mapping[str, int]
    """By kind: admission had been given the lines with an `rv` up to this."""
    term: str
    number: int
    """From 1 in each term of leadership."""
    mark: CycleMark


def cycles_in(line: Synced, start: float) -> Iterator[RecordedCycle]:
    """A cycle may be in two lines, if the operator wrote it again after an error."""
    if line.log is not None:
        read: Mapping[str, int] = {}
        for number, mark in enumerate(line.log.cycles, line.log.first):
            read = {**read, **mark.read} if mark.read else read
            yield RecordedCycle(mark.now - start, read, line.log.term.id, number, mark)


def read_cycles(path: Path) -> list[RecordedCycle]:
    """Each once, in order. A recording with no log of the operator's has none."""
    found: dict[tuple[str, int], RecordedCycle] = {}
    with closing(read_lines(path)) as lines:
        for line, _ in lines:
            if isinstance(line, Header):
                start = seconds(line.start)
            elif isinstance(line, Synced):
                found.update(((cycle.term, cycle.number), cycle) for cycle in cycles_in(line, start))
    return list(found.values())
