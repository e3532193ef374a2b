"""Label selectors and node selector terms."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property

from msgspec import Struct

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
_FEW = 8
"""A selector with more requirements and values than this is indexed by key before it is matched."""


def integer_of(value: str) -> int | None:
    """A label's value as `Gt` and `Lt` read it."""
    return int(value) if _INTEGER.fullmatch(value) else None


class Requirement(Struct, frozen=True, order=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        number, bound = integer_of(value or ""), integer_of(self.values[0])
        if number is None or bound is None:
            return False
        return number > bound if self.operator == "Gt" else number < bound


class _KeyRule:
    """All that a selector requires of one key, so that a value is checked in one step."""

    def __init__(self, requirements: list[Requirement]) -> None:
        allowed = [frozenset(each.values) for each in requirements if each.operator == "In"]
        self._allowed = frozenset.intersection(*allowed) if allowed else None
        self._refused = {value for each in requirements if each.operator == "NotIn" for value in each.values}
        self._others = [each for each in requirements if each.operator not in ("In", "NotIn")]
        self.needs_key = not all(each.matches({}) for each in requirements)

    def accepts(self, value: str, labels: Mapping[str, str]) -> bool:
        return (
            (self._allowed is None or value in self._allowed)
            and value not in self._refused
            and all(each.matches(labels) for each in self._others)
        )


class Selector(Struct, frozen=True, cache_hash=True, dict=True):
    """Matches the labels that meet every requirement. With none, it matches everything."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def of(cls, labels: Mapping[str, str]) -> "Selector":
        """The selector that asks for exactly these values."""
        return cls(tuple(Requirement(key, "In", (value,)) for key, value in sorted(labels.items())))

    def __and__(self, other: "Selector") -> "Selector":
        return Selector.all_of((self, other))

    @classmethod
    def all_of(cls, selectors: Iterable["Selector"]) -> "Selector":
        return cls(tuple(sorted({each for selector in selectors for each in selector.requirements})))

    def matches(self, labels: Mapping[str, str]) -> bool:
        if (index := self._index) is not None:
            rules, needed = index
            shared = rules.keys() & labels.keys()  # This visits only the smaller of the two.
            return needed <= shared and all(rules[key].accepts(labels[key], labels) for key in shared)
        for requirement in self.requirements:  # noqa: SIM110 (a generator takes twice as long)
            if not requirement.matches(labels):
                return False
        return True

    @cached_property
    def _index(self) -> tuple[dict[str, _KeyRule], set[str]] | None:
        """For a large selector: each key's rule, and the keys that must be present."""
        if sum(len(each.values) or 1 for each in self.requirements) <= _FEW:
            return None
        by_key: dict[str, list[Requirement]] = {}
        for requirement in self.requirements:
            by_key.setdefault(requirement.key, []).append(requirement)
        rules = {key: _KeyRule(requirements) for key, requirements in by_key.items()}
        return rules, {key for key, rule in rules.items() if rule.needs_key}


EVERYTHING = Selector()
NOTHING = Selector((Requirement("", "In"),))
"""What an absent `labelSelector` stands for."""


class NodeTerm(Struct, frozen=True):
    """One term of a node affinity. A term that asks for nothing matches no node."""

    labels: Selector = EVERYTHING
    fields: Selector = EVERYTHING
