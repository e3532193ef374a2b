import pytest

from wattif_operator.priority_classes.deployment_tools import manager_of
from wattif_operator.status.explanations import place_in_line


@pytest.mark.parametrize(
    ("position", "place"),
    [(1, "1"), (10, "10"), (11, "11 to 20"), (21, "21 to 50"), (100, "51 to 100"), (2000, "1001 to 2000")],
)
def test_a_place_far_back_is_a_range(position, place):
    assert place_in_line(position) == f"place {place} in line"


@pytest.mark.parametrize(
    ("metadata", "manager"),
    [
        ({}, ""),
        (
            {
                "labels": {"team": "a"},
                "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}"},
            },
            "",
        ),
        ({"labels": {"app.kubernetes.io/managed-by": "Helm"}}, "Helm"),
        ({"labels": {"app.kubernetes.io/managed-by": "Helm", "helm.toolkit.fluxcd.io/name": "base"}}, "Flux"),
        ({"annotations": {"argocd.argoproj.io/tracking-id": "base"}}, "Argo CD"),
    ],
)
def test_the_tool_that_manages_a_class_is_named(metadata, manager):
    assert manager_of(metadata) == manager
