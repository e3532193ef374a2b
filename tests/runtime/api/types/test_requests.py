import pytest

from tests.builders import pod_manifest
from wattif.api.types.kinds import parse_pod

MI = 2**20


def container(name="c", sidecar=False, limits=None, **requests):
    policy = {"restartPolicy": "Always"} if sidecar else {}
    return {"name": name, "resources": {"requests": requests, "limits": limits or {}}, **policy}


def shape(*containers, status=None, **spec):
    return parse_pod(pod_manifest("p", containers=list(containers), **spec) | {"status": status}).shape


@pytest.mark.parametrize(
    ("containers", "spec", "millicores"),
    [
        ([container(cpu=1), container(cpu=2)], {}, 3000),
        ([container(limits={"cpu": 2})], {}, 2000),
        ([container(cpu=0, limits={"cpu": 2})], {}, 0),
        ([container(cpu=1)], {"initContainers": [container(cpu=3), container(cpu=2)]}, 3000),
        ([container(cpu=1)], {"initContainers": [container(cpu=1, sidecar=True), container(cpu=3)]}, 4000),
        ([container(cpu=1)], {"initContainers": [container(cpu=3), container(cpu=1, sidecar=True)]}, 3000),
        ([container(cpu=3)], {"initContainers": [container(cpu=3), container(cpu=1, sidecar=True)]}, 4000),
        ([container(cpu=1)], {"overhead": {"cpu": "250m"}}, 1250),
        ([container(cpu=1)], {"resources": {"requests": {"cpu": 2}}, "overhead": {"cpu": "250m"}}, 2250),
        ([container(cpu=1)], {"resources": {"limits": {"cpu": 4}}}, 1000),
        ([container()], {"resources": {"limits": {"cpu": 4}}}, 4000),
    ],
)
def test_effective_request(containers, spec, millicores):
    assert shape(*containers, **spec).requests["cpu"] == millicores


def test_only_the_total_is_rounded():
    assert shape(container(memory="500m"), container(memory="500m")).requests["memory"] == 1


def test_scoring_gives_each_container_defaults_but_keeps_a_zero():
    found = shape(container(), container(cpu=0))
    assert found.requests == {"cpu": 0}
    assert found.scored_requests == found.non_zero_requests == {"cpu": 100, "memory": 400 * MI}


def test_pod_level_requests_count_once_placed_but_not_in_the_pods_own_score():
    found = shape(container(), resources={"requests": {"cpu": 2}})
    assert found.scored_requests == {"cpu": 100, "memory": 200 * MI}
    assert found.non_zero_requests == {"cpu": 2000, "memory": 200 * MI}


@pytest.mark.parametrize(
    ("wanted", "reason", "millicores"), [(1, "", 3000), (8, "", 8000), (8, "Infeasible", 3000)]
)
def test_a_resize_counts_the_most_that_the_pod_may_hold(wanted, reason, millicores):
    state = {"name": "c", "resources": {"requests": {"cpu": 2}}, "allocatedResources": {"cpu": 3}}
    condition = {"type": "PodResizePending", "status": "True", "reason": reason}
    status = {"containerStatuses": [state], "conditions": [condition]}
    assert shape(container(cpu=wanted), status=status).requests["cpu"] == millicores


def test_an_absurd_request_that_the_api_accepts_stays_summable():
    assert 2**60 < shape(container(memory="100E")).requests["memory"] < 2**62
