import pytest

from tests.builders import node, pod
from wattif.api.types.kinds import parse_object
from wattif.cache.cluster import Cluster
from wattif.preemption.budgets import Budgets

WEB = {"matchLabels": {"app": "web"}}


@pytest.mark.parametrize(
    ("spec", "status", "violating"),
    [
        ({"selector": WEB, "minAvailable": 4}, {"disruptionsAllowed": 3}, "d"),
        ({"selector": WEB}, {"disruptionsAllowed": 1, "disruptedPods": {"b": "2024-01-01T00:00:00Z"}}, "cd"),
        ({"selector": {}}, {"disruptionsAllowed": 0}, ""),
        ({}, {"disruptionsAllowed": 0}, ""),
        ({"selector": WEB, "minAvailable": 3}, None, "bcd"),
        ({"selector": WEB, "minAvailable": "30%"}, None, "cd"),
        ({"selector": WEB, "maxUnavailable": 3}, None, "d"),
        ({"selector": WEB, "maxUnavailable": "1%"}, None, "bcd"),
    ],
)
def test_evictions_past_a_budget_violate_it(spec, status, violating):
    cluster = Cluster([node("n")])
    pods = [pod("db", labels={"app": "db"}), pod("abroad", labels={"app": "web"}, namespace="other")]
    pods += [pod(name, labels={"app": "web"}) for name in "abcd"]
    for each in pods:
        cluster.place(each, "n")
    budget = {"kind": "PodDisruptionBudget", "metadata": {"name": "b"}, "spec": spec, "status": status}
    cluster.put(parse_object(budget))
    budgets = Budgets(cluster)
    assert "".join(each.name for each in budgets.split(pods)[0]) == violating
    assert budgets.allows(pods) == (not violating)
