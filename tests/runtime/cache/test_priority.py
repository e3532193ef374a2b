import pytest

from tests.builders import pod
from wattif.api.objects import PriorityClass
from wattif.cache.cluster import Cluster
from wattif.cache.priority import with_priority
from wattif.errors import InputError


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({}, (5, True)),
        ({"priorityClassName": "meek"}, (100, False)),
        ({"priorityClassName": "deleted-since", "priority": 7}, (7, True)),
        ({"priority": 0}, (0, True)),
        ({"priorityClassName": "system-node-critical"}, (2_000_001_000, True)),
    ],
)
def test_a_pod_without_a_priority_takes_its_class_or_the_default(spec, expected):
    cluster = Cluster()
    cluster.put(PriorityClass("usual", 5, global_default=True))
    cluster.put(PriorityClass("meek", 100, preempts=False))
    shape = with_priority(pod("p", **spec), cluster).shape
    assert (shape.priority, shape.preempts) == expected


def test_a_missing_class_is_an_error():
    with pytest.raises(InputError, match="no PriorityClass 'urgent'"):
        with_priority(pod("p", priorityClassName="urgent"), Cluster())
