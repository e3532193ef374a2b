"""Converts and checks the kinds of cell that several trace formats have, such as durations and counts."""

import re
from collections.abc import Callable, Sequence
from functools import cache

from wattif.api.duration import MAX_SECONDS, parse_duration
from wattif.errors import InputError
from wattif.reading.block import RowBlock, to_integer, to_number
from wattif_sim.inputs.draft import Draft

MAX_MEMBERS = 1_000_000
_MAX_AMOUNT = 10**9
_CLOCK = re.compile(r"(?:(\d{1,4})-)?(\d{1,5}):([0-5]\d):([0-5]\d(?:\.\d+)?)", re.ASCII)


def to_seconds(text: str) -> float:
    """A duration, which may also be written as Slurm and spreadsheets do: `1:30:00`, or `2-01:30:00`."""
    if clock := _CLOCK.fullmatch(text):
        return ((int(clock[1] or 0) * 24 + int(clock[2])) * 60 + int(clock[3])) * 60 + float(clock[4])
    return parse_duration(text)


def to_time(text: str) -> float:
    """Seconds on a trace's own clock, which may be negative."""
    seconds = to_number(text)
    if abs(seconds) > MAX_SECONDS:
        raise InputError(f"{text!r} is too large a number of seconds")
    return seconds


def to_amount(text: str) -> float:
    """A number of cores, mebibytes or the like."""
    amount = to_number(text)
    if not 0 <= amount <= _MAX_AMOUNT:
        raise InputError(f"{text!r} is not between 0 and {_MAX_AMOUNT:,}")
    return amount


@cache
def whole(low: int, high: int) -> Callable[[str], int]:
    """A parser of whole numbers from `low` to `high`."""

    def parse(text: str) -> int:
        number = to_integer(text)
        if not low <= number <= high:
            raise InputError(f"{text!r} is not between {low:,} and {high:,}")
        return number

    return parse


def one_of(words: Sequence[str]) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text.lower() not in words:
            raise InputError(f"{text[:40]!r} is not one of {', '.join(words)}")
        return text.lower()

    return parse


def seconds(block: RowBlock, column: str) -> list[float]:
    """A column of durations, or of times since the trace began."""
    values = block.numbers(column, to_seconds)
    if (longest := max(values, default=0)) > MAX_SECONDS:
        cause = f"{longest:.0f} is too large a number of seconds; if it is milliseconds, divide by 1,000"
        raise block.error(values.index(longest), column, cause)
    return values


def names(block: RowBlock, column: str) -> list[str]:
    texts = block.texts(column)
    if not all(texts):
        raise block.error(texts.index(""), column, "the cell is empty")
    return texts


def without(block: RowBlock, unusable: Sequence[bool], reason: str, draft: Draft) -> RowBlock:
    """The block without its unusable rows. The result of the replay counts them under `reason`."""
    draft.leave_out(reason, sum(unusable))
    return block.only([not each for each in unusable]) if any(unusable) else block
