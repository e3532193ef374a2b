"""The rules by which a gang's members depend on one another: affinity, anti-affinity and spreading.

The plugins enforce these rules. The placer reads them only to know what to try first, what is not worth
trying, and which members are interchangeable.
"""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property, reduce
from operator import and_

from wattif.admission.workload.pod_sets import Gang, PodSet, hardest_first, node_constraints
from wattif.api.constraints import PodTerm, SpreadConstraint
from wattif.api.pod import Pod, PodShape
from wattif.api.selector import NOTHING, Selector
from wattif.cache.cluster import Cluster
from wattif.cache.topology.census import Census, Counts
from wattif.cache.topology.domains import domains
from wattif.cache.topology.placed_terms import namespace_labels
from wattif.cache.topology.selector_map import Label, narrowest

MAX_MATCHES = 100_000
"""How many times a selector is tried on a pod set. A gang that needs more has its rules left unread."""


class RuleType(Enum):
    AFFINITY = auto()
    ANTI_AFFINITY = auto()
    SPREAD = auto()


@dataclass(eq=False)
class Rule:
    """All of a pod's required affinity terms, or one anti-affinity term, or one hard spread constraint."""

    type: RuleType
    namespace: str
    selector: Selector
    keys: tuple[str, ...]
    """Its topology keys."""
    terms: tuple[PodTerm, ...] = ()
    holders: dict[PodSet, None] = field(default_factory=dict)
    """The pod sets that state it."""
    selected: dict[PodSet, None] = field(default_factory=dict)
    """The pod sets that it is about."""

    def covers(self, cluster: Cluster, namespace: str) -> bool:
        if self.type is RuleType.SPREAD:
            return namespace == self.namespace
        labels = namespace_labels(cluster, namespace)
        return all(namespace in t.namespaces or t.namespace_selector.matches(labels) for t in self.terms)

    def placed(self, cluster: Cluster) -> Counts:
        """How many placed pods it selects on each node."""
        census = cluster.index(Census)
        listed = [term.namespaces for term in self.terms if term.namespace_selector == NOTHING]
        known = listed[0] if listed else census.namespaces if self.terms else [self.namespace]
        namespaces = frozenset(name for name in known if self.covers(cluster, name))
        return census.counts(self.selector, namespaces, terminating=self.type is not RuleType.SPREAD)

    def selects_placed(self, cluster: Cluster) -> bool:
        counts = self.placed(cluster)
        return any(counts[domains(cluster, key).present].any() for key in self.keys)

    @cached_property
    def leaders(self) -> list[PodSet]:
        """The pod sets that it selects and that don't state it themselves."""
        return [each for each in self.selected if each not in self.holders]

    @cached_property
    def is_strict(self) -> bool:
        """Whether the first pod that it selects settles the domain of all its holders, outsiders aside."""
        one_pod = sum(len(each.pods) for each in self.selected) == 1
        return self.type is RuleType.AFFINITY and bool(self.selected) and (one_pod or not self.leaders)


@dataclass(eq=False)
class Tie:
    """Members that affinity draws into one domain of a topology key, such as one zone."""

    key: str
    pod_sets: list[PodSet]
    strict: bool
    """False if they could also be split, as when workers may follow either of two leaders."""

    @cached_property
    def gang(self) -> Gang:
        return Gang([pod for each in self.pod_sets for pod in each.pods])

    @cached_property
    def parts(self) -> list[Gang]:
        """Its pods by the nodes that they may run on, if they differ in that."""
        parts: dict[Hashable, list[Pod]] = {}
        for each in self.pod_sets:
            parts.setdefault(node_constraints(each.shape), []).extend(each.pods)
        return [Gang(pods) for pods in parts.values()] if len(parts) > 1 else []


class GangRules:
    """The rules of one gang. They depend on the cluster only through the labels of its namespace."""

    def __init__(self, gang: Gang, cluster: Cluster) -> None:
        self.pod_sets = sorted(gang.pod_sets, key=hardest_first)
        self.held_by: dict[PodSet, list[Rule]] = {each: [] for each in self.pod_sets}
        self.selecting: dict[PodSet, list[Rule]] = {each: [] for each in self.pod_sets}
        rules: dict[Hashable, Rule] = {}
        for pod_set in self.pod_sets:
            for key in _stated(pod_set.shape):
                rule = rules.get(key) or rules.setdefault(key, _rule(*key))
                rule.holders[pod_set] = None
                self.held_by[pod_set].append(rule)
        self.all = list(rules.values())
        self.affinities = [rule for rule in self.all if rule.type is RuleType.AFFINITY]
        self.complete = self._match(cluster) and not any(map(_depends_on_version, self.all))
        """False if `selected` can't be relied on. Nothing may then be proved from these rules."""
        self.order, self.self_sufficient = self._dependence_order()
        """Leaders before their followers, and whether every affinity can be met within the gang."""
        self._ties: tuple[list[Rule], list[Tie]] = ([], [])

    def ties(self, cluster: Cluster) -> list[Tie]:
        """The largest first. An affinity that a placed pod already meets ties no one."""
        inner = [r for r in self.affinities if self.complete and r.selected and not r.selects_placed(cluster)]
        if inner != self._ties[0]:
            ties = [
                Tie(key, sorted(joined, key=self._rank.__getitem__), all(r.is_strict for r in rules))
                for key, joined, rules in self._joined(inner)
            ]
            ties = [tie for tie in ties if len(tie.gang.pods) > 1]
            self._ties = inner, sorted(ties, key=lambda tie: -len(tie.gang.pods))
        return self._ties[1]

    @cached_property
    def leaders_are_hardest(self) -> bool:
        """Whether the greedy order already has a leader before the followers of each rule."""
        rank = {each: index for index, each in enumerate(self.pod_sets)}
        led = [rule for rule in self.affinities if rule.leaders]
        return all(rank[rule.leaders[0]] < rank[next(iter(rule.holders))] for rule in led)

    @cached_property
    def pods_in_order(self) -> list[Pod]:
        return [pod for each in self.order for pod in each.pods]

    @cached_property
    def _rank(self) -> Mapping[PodSet, int]:
        return {each: index for index, each in enumerate(self.order)}

    def _match(self, cluster: Cluster) -> bool:
        by_label: dict[Label, dict[PodSet, None]] = {}
        for pod_set in self.pod_sets if self.all else ():
            for label in pod_set.shape.labels.items():
                by_label.setdefault(label, {})[pod_set] = None
        rank, matches = {each: index for index, each in enumerate(self.pod_sets)}, 0
        for rule in self.all:
            labels, candidates = narrowest(rule.selector, by_label), self.pod_sets
            if labels is not None:
                found = (each for label in labels for each in by_label.get(label, ()))
                candidates = sorted(found, key=rank.__getitem__)
            if (matches := matches + len(candidates)) > MAX_MATCHES:
                return False
            covered = {n: rule.covers(cluster, n) for n in {each.shape.namespace for each in candidates}}
            for each in candidates:
                if covered[each.shape.namespace] and rule.selector.matches(each.shape.labels):
                    rule.selected[each] = None
                    self.selecting[each].append(rule)
        return True

    def _dependence_order(self) -> tuple[list[PodSet], bool]:
        """Followers come straight after their leaders, so that no other member takes the room beside them."""
        needs = {each: rule for rule in self.affinities for each in rule.holders}
        order: dict[PodSet, None] = {}
        met: set[Rule] = set()

        def add_with_followers(first: PodSet) -> None:
            stack = [first]
            while stack:
                if (each := stack.pop()) not in order:
                    order[each] = None
                    for rule in self.selecting[each]:
                        if rule.type is RuleType.AFFINITY and rule not in met:
                            met.add(rule)
                            stack += reversed(rule.holders)
                            stack += [leader for leader in reversed(rule.leaders) if leader not in needs]

        for each in self.pod_sets:
            if each not in needs and any(rule.type is RuleType.AFFINITY for rule in self.selecting[each]):
                add_with_followers(each)
        for each in self.pod_sets:  # The first pod of its kind needs no other.
            if each in needs and each in needs[each].selected:
                add_with_followers(each)
        self_sufficient = all(each in order for each in needs)
        follow_outsiders = [each for each, rule in needs.items() if not rule.selected]
        for each in (*follow_outsiders, *needs, *self.pod_sets):
            add_with_followers(each)
        return list(order), self_sufficient

    def _joined(self, rules: list[Rule]) -> Iterator[tuple[str, dict[PodSet, None], list[Rule]]]:
        """For each key, the groups of pod sets that rules join, directly or through one another."""
        unvisited = dict.fromkeys((key, rule) for rule in rules for key in rule.keys)
        for key, first in list(unvisited):
            joined: dict[PodSet, None] = {}
            found, stack = [], [first]
            while stack:
                if (key, rule := stack.pop()) in unvisited:
                    del unvisited[key, rule]
                    found.append(rule)
                    for each in (*rule.holders, *rule.selected):
                        if each not in joined:
                            joined[each] = None
                            stack += [*self.held_by[each], *self.selecting[each]]
            if found:
                yield key, joined, found


def rules_of(gang: Gang, cluster: Cluster) -> GangRules:
    labels = namespace_labels(cluster, gang.pods[0].namespace)
    if gang.rules is None or gang.rules[0] != labels:
        gang.rules = labels, GangRules(gang, cluster)
    rules: GangRules = gang.rules[1]
    return rules


def may_wait_for(pod: PodShape, other: PodShape) -> bool:
    """Whether a pod might pass the filters on its planned node only once another of its gang has a node.

    Two pods with the same rules and needs never wait for each other, since either can take the other's place.
    """
    if pod.pod_affinity and (terms := pod.pod_affinity.required):
        is_leader = other.pod_affinity is None or other.pod_affinity.required != terms
        if is_leader and all(term.selector.matches(other.labels) for term in terms):
            return True
    alike = (pod.requests, node_constraints(pod)) == (other.requests, node_constraints(other))
    return not alike and any(each.hard and each.selector.matches(other.labels) for each in pod.spread)


_Stated = tuple[RuleType, str, tuple[PodTerm, ...] | SpreadConstraint]


def _stated(shape: PodShape) -> dict[_Stated, None]:
    stated: list[_Stated] = [(RuleType.SPREAD, shape.namespace, each) for each in shape.spread if each.hard]
    if (affinity := shape.pod_affinity) is not None:
        stated += [(RuleType.ANTI_AFFINITY, shape.namespace, (term,)) for term in affinity.forbidden]
        stated += [(RuleType.AFFINITY, shape.namespace, affinity.required)] if affinity.required else []
    return dict.fromkeys(stated)


def _rule(kind: RuleType, namespace: str, stated: tuple[PodTerm, ...] | SpreadConstraint) -> Rule:
    if isinstance(stated, SpreadConstraint):
        return Rule(kind, namespace, stated.selector, (stated.topology_key,))
    keys = tuple(dict.fromkeys(term.topology_key for term in stated))
    return Rule(kind, namespace, reduce(and_, (term.selector for term in stated)), keys, stated)


def _depends_on_version(rule: Rule) -> bool:
    """From 1.34, a namespace selector that matches no labels at all, as `NotIn` does, covers every one."""
    selectors = (term.namespace_selector for term in rule.terms)
    return any(selector.requirements and selector.matches({}) for selector in selectors)
