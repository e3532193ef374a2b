"""Label selectors and node selector terms."""

import re
from collections.abc import Mapping

from msgspec import Struct

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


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
        if value is None or not (_INTEGER.fullmatch(value) and _INTEGER.fullmatch(self.values[0])):
            return False
        difference = int(value) - int(self.values[0])
        return difference > 0 if self.operator == "Gt" else difference < 0


class Selector(Struct, frozen=True, cache_hash=True):
    """Matches the labels that meet every requirement. With none, it matches everything."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def of(cls, labels: Mapping[str, str]) -> "Selector":
        """The selector that asks for exactly these values."""
        return cls(tuple(Requirement(key, "In", (value,)) for key, value in sorted(labels.items())))

    def __and__(self, other: "Selector") -> "Selector":
        return Selector(tuple(sorted({*self.requirements, *other.requirements})))

    def matches(self, labels: Mapping[str, str]) -> bool:
        for requirement in self.requirements:  # noqa: SIM110 (a generator takes twice as long)
            if not requirement.matches(labels):
                return False
        return True


EVERYTHING = Selector()
NOTHING = Selector((Requirement("", "In"),))
"""What an absent `labelSelector` stands for."""


class NodeTerm(Struct, frozen=True):
    """One term of a node affinity. A term that asks for nothing matches no node."""

    labels: Selector = EVERYTHING
    fields: Selector = EVERYTHING
