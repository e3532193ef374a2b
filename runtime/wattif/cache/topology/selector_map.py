"""Finds the selectors that match some labels without trying them all."""

from collections.abc import Hashable, Mapping
from typing import Generic, TypeVar

from wattif.api.selector import Selector

T = TypeVar("T", bound=Hashable)
Label = tuple[str, str]


def narrowest(selector: Selector, buckets: Mapping[Label, Mapping[T, object]]) -> list[Label] | None:
    """Labels of which a match must have one, chosen for their small buckets. None if there are none."""
    choices = [
        [(requirement.key, value) for value in set(requirement.values)]
        for requirement in selector.requirements
        if requirement.operator == "In"
    ]
    return min(choices, key=lambda labels: sum(len(buckets.get(label, ())) for label in labels), default=None)


class SelectorMap(Generic[T]):
    """Items, each filed under a label that its selector insists on."""

    def __init__(self) -> None:
        self._by_label: dict[Label, dict[T, Selector]] = {}
        self._unfiled: dict[T, Selector] = {}
        self._labels: dict[T, list[Label]] = {}

    def add(self, item: T, selector: Selector) -> None:
        labels = narrowest(selector, self._by_label)
        if labels is None:
            self._unfiled[item] = selector
        self._labels[item] = labels or []
        for label in labels or ():
            self._by_label.setdefault(label, {})[item] = selector

    def remove(self, item: T) -> None:
        self._unfiled.pop(item, None)
        for label in self._labels.pop(item):
            del self._by_label[label][item]
            if not self._by_label[label]:
                del self._by_label[label]

    def matching(self, labels: Mapping[str, str]) -> list[T]:
        found = []
        for bucket in (self._unfiled, *map(self._by_label.get, labels.items())):
            if bucket:
                found += [item for item, selector in bucket.items() if selector.matches(labels)]
        return found
