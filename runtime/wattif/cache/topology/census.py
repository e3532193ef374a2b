"""How many pods on each node match a selector, kept current as pods come and go.

Each selector that has been asked about has a column of counts. Pods that no selector can tell apart
form a group, and each group knows the columns that count it. So placing a pod costs a few additions,
and a new selector visits only the groups that have the right label, or are in the right namespaces.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from wattif.api.bounded import MAX_BYTES, encoded_size
from wattif.api.frozen import Labels
from wattif.api.pod import Pod
from wattif.api.selector import Selector
from wattif.cache.cluster import Cluster
from wattif.cache.topology.selector_map import Label, SelectorMap, narrowest

MAX_COLUMNS = 4096
MAX_CELLS = 8_000_000
"""Columns times nodes, at 4 bytes each. The oldest column makes way, and is counted afresh if needed."""
MAX_LINKS = 2_000_000
"""Pairs of a group and a column that counts it. A selector that matches every pod has one for each group."""

Counts = NDArray[np.int32]
_Question = tuple[Selector, frozenset[str] | None, bool]
_GroupKey = tuple[str, Labels, bool]


class _Group:
    __slots__ = ("columns", "key", "rows")

    def __init__(self, key: _GroupKey) -> None:
        self.key = key
        self.rows: dict[int, int] = {}
        self.columns: dict[_Question, memoryview] = {}

    def is_covered_by(self, question: _Question) -> bool:
        """All but the selector."""
        namespace, _, terminating = self.key
        _, namespaces, with_terminating = question
        return (namespaces is None or namespace in namespaces) and (with_terminating or not terminating)


class Census:
    """A `Cluster.index`."""

    def __init__(self, cluster: Cluster) -> None:
        self.namespaces: dict[str, dict[_Group, None]] = {}
        """The namespaces that have placed pods, with their groups."""
        self.supposed: list[tuple[Pod, int, int]] | None = None
        """The updates made while `supposing`."""
        self._size = len(cluster.nodes)
        self._groups: dict[_GroupKey, _Group] = {}
        self._by_label: dict[Label, dict[_Group, None]] = {}
        self._columns: dict[_Question, Counts] = {}
        self._questions = SelectorMap[_Question]()
        self._bytes = self._links = 0

    def counts(self, selector: Selector, namespaces: frozenset[str] | None, terminating: bool) -> Counts:
        """The matching pods on each row, in `namespaces` (None for all). Don't modify or keep it."""
        question = selector, namespaces, terminating
        column = self._columns.get(question)
        return self._start_counting(question) if column is None else column

    def update(self, pod: Pod, row: int, change: int) -> None:
        shape = pod.shape
        key = shape.namespace, shape.labels, pod.terminating
        group = self._groups.get(key) or self._add_group(key)
        for column in group.columns.values():
            column[row] += change
        rows = group.rows
        if count := rows.get(row, 0) + change:
            rows[row] = count
        else:
            del rows[row]
            if not rows:
                self._remove_group(group)
        if self.supposed is not None:
            self.supposed.append((pod, row, change))

    @contextmanager
    def supposing(self) -> Iterator[None]:
        """Records the updates made in a trial of preemption, which PodTopologySpread counts differently."""
        outer = self.supposed
        self.supposed = [] if outer is None else outer
        try:
            yield
        finally:
            self.supposed = outer

    def _start_counting(self, question: _Question) -> Counts:
        size, most = encoded_size(question), min(MAX_COLUMNS, MAX_CELLS // (self._size + 1))
        while self._columns and (
            len(self._columns) > most or self._bytes + size > MAX_BYTES or self._links > MAX_LINKS
        ):
            oldest = next(iter(self._columns))
            del self._columns[oldest]
            self._bytes -= encoded_size(oldest)
            self._questions.remove(oldest)
            for group in self._answering(oldest):
                del group.columns[oldest]
                self._links -= 1
        self._bytes += size
        column = self._columns[question] = np.zeros(self._size, np.int32)
        self._questions.add(question, question[0])
        cells = column.data
        for group in self._answering(question):
            group.columns[question] = cells
            self._links += 1
            for row, count in group.rows.items():
                cells[row] += count
        return column

    def _answering(self, question: _Question) -> list[_Group]:
        selector, namespaces, _ = question
        labels = narrowest(selector, self._by_label)
        choices: list[list[Collection[_Group]]] = [[self._groups.values()]]
        if labels is not None:
            choices.append([self._by_label.get(label, ()) for label in labels])
        if namespaces is not None:
            choices.append([self.namespaces.get(name, ()) for name in namespaces])
        groups = chain.from_iterable(min(choices, key=lambda buckets: sum(map(len, buckets))))
        return [group for group in groups if group.is_covered_by(question) and selector.matches(group.key[1])]

    def _add_group(self, key: _GroupKey) -> _Group:
        namespace, labels, _ = key
        group = self._groups[key] = _Group(key)
        self.namespaces.setdefault(namespace, {})[group] = None
        for label in labels.items():
            self._by_label.setdefault(label, {})[group] = None
        for question in self._questions.matching(labels):
            if group.is_covered_by(question):
                group.columns[question] = self._columns[question].data
        self._links += len(group.columns)
        return group

    def _remove_group(self, group: _Group) -> None:
        namespace, labels, _ = group.key
        del self._groups[group.key]
        self._links -= len(group.columns)
        del self.namespaces[namespace][group]
        if not self.namespaces[namespace]:
            del self.namespaces[namespace]
        for label in labels.items():
            del self._by_label[label][group]
            if not self._by_label[label]:
                del self._by_label[label]
