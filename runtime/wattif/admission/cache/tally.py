"""Counting in a dictionary whose keys are just what is present, unlike a `Counter`, which keeps zeros."""

from typing import TypeVar

K = TypeVar("K")


def tally(counts: dict[K, int], key: K, change: int) -> None:
    if count := counts.get(key, 0) + change:
        counts[key] = count
    else:
        del counts[key]
