"""Kubernetes quantities, such as `500m`, `1.5Gi` and `2e3`, as exact integers."""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache

from wattif.api.frozen import FrozenMap
from wattif.api.resources import CPU, EPHEMERAL_STORAGE, HUGEPAGES, MEMORY, Resources
from wattif.errors import InputError

MAX_AMOUNT = 2**63 - 1

_BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)}
_DECIMAL = {letter.strip(): Fraction(1000) ** power for power, letter in enumerate("num kMGTPE", -3)}
_SCALES: dict[str, Fraction | int] = {**_BINARY, **_DECIMAL}
_QUANTITY = re.compile(r"([+-]?(?:\d{1,40}\.?\d{0,40}|\.\d{1,40})(?:[eE][+-]?\d{1,2})?)([A-Za-z]*)", re.ASCII)


def parse_thousandths(value: object) -> int:
    """A quantity in thousandths of its unit, rounded up, which is how the API server stores it."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise InputError(f"{value!r} is not a quantity")
    return _thousandths(str(value))


@lru_cache(maxsize=4096)
def _thousandths(text: str) -> int:
    match = _QUANTITY.fullmatch(text.strip())
    if match is None or match[2] not in _SCALES:
        raise InputError(f"{text!r} is not a quantity; write a number such as 2, 500m, 1.5Gi or 4G")
    number = Fraction(match[1])
    if number < 0:
        raise InputError(f"{text!r} is negative")
    return math.ceil(number * _SCALES[match[2]] * 1000)


def to_amount(resource: str, thousandths: int) -> int:
    """Millicores for CPU, and whole units, rounded up, for the rest."""
    return thousandths if resource == CPU else -(-thousandths // 1000)


def parse_amount(resource: str, value: object) -> int:
    amount = to_amount(resource, parse_thousandths(value))
    if amount > MAX_AMOUNT:
        raise InputError(f"{value!r} is too large")
    return amount


def parse_resources(quantities: Mapping[str, object]) -> Resources:
    amounts = {}
    for resource, value in quantities.items():
        try:
            amounts[resource] = parse_amount(resource, value)
        except InputError as error:
            raise InputError(f"{resource}: {error}") from None
    return FrozenMap(amounts)


def format_amount(resource: str, amount: int) -> str:
    """A short quantity that `parse_amount` reads back as `amount`."""
    if resource == CPU:
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    spellings = [str(amount)]
    if amount and (resource in (MEMORY, EPHEMERAL_STORAGE) or resource.startswith(HUGEPAGES)):
        spellings += [
            f"{amount // scale}{suffix}"
            for suffix, scale in _SCALES.items()
            if scale > 1 and amount % scale == 0
        ]
    return min(spellings, key=len)
