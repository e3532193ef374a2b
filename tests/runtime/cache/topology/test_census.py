import random

import pytest
from msgspec.structs import replace

from tests.builders import node, pod
from wattif.api.selector import EVERYTHING, NOTHING, Requirement, Selector
from wattif.cache.cluster import Cluster
from wattif.cache.topology import census

SELECTORS = [
    EVERYTHING,
    NOTHING,
    Selector.of({"app": "a"}),
    Selector.of({"app": "b", "tier": "a"}),
    Selector((Requirement("app", "In", ("a", "a", "c")),)),
    Selector((Requirement("app", "NotIn", ("a",)), Requirement("tier", "Exists"))),
]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("columns", [3, 1000])
def test_counts_kept_current_equal_counts_made_afresh(seed, columns, monkeypatch):
    monkeypatch.setattr(census, "MAX_COLUMNS", columns)
    draw, cluster = random.Random(seed), Cluster(map(node, "xyz"))

    def change():
        labels = {key: draw.choice("abc") for key in ("app", "tier") if draw.random() < 0.8}
        other = pod(f"p{draw.randrange(12)}", labels=labels, namespace=draw.choice("mn"))
        if draw.random() < 0.4:
            cluster.remove(other.uid)
        else:
            cluster.place(replace(other, terminating=draw.random() < 0.2), draw.choice("xyz"))

    def check():
        selector, namespaces = draw.choice(SELECTORS), draw.choice([None, frozenset("m")])
        terminating = draw.random() < 0.5
        expected = [
            sum(
                selector.matches(other.labels) and other.namespace in (namespaces or "mn")
                for other in cluster.pods_on(name)
                if terminating or not other.terminating
            )
            for name in cluster.names
        ]
        assert cluster.index(census.Census).counts(selector, namespaces, terminating).tolist() == expected

    for _ in range(150):
        change()
        with cluster.trial():
            change()
            check()
        check()
