from collections import Counter

import pytest

from tests.builders import pod_manifest
from tests.sim.inputs import samples
from wattif.errors import InputError
from wattif_sim.inputs import WorkloadOptions

TEN = "name,submit,duration,cpu,memory\n" + "".join(f"j{n},{n},5,1,1\n" for n in range(10))


def test_speedup_moves_arrivals_and_node_events_but_keeps_lifetimes(load):
    scenario = load(samples.KUBERNETRIKS_WORKLOAD, clusters=[samples.KUBERNETRIKS_CLUSTER], speedup=2)
    for _ in range(2):
        crunch, serve = scenario.jobs
        assert (crunch.submit, crunch.duration, serve.submit, serve.delete_at) == (1, 30, 4.5, 45.5)
    assert scenario.node_events[0].time == 200


@pytest.mark.parametrize(("scale", "count"), [(3, 30), (1.1, 11), (0.3, 3)])
def test_scale(load, scale, count):
    scenario = load(TEN, scale=scale)
    jobs = list(scenario.jobs)
    assert len({job.name for job in jobs}) == len(jobs) == count
    assert [job.submit for job in jobs] == sorted(job.submit for job in jobs)
    assert scenario.left_out.total() == max(10 - count, 0)


def test_scale_copies_a_group_of_pods_whole(load):
    groups = [{"kind": "PodGroup", "metadata": {"name": name}, "spec": {"minMember": 3}} for name in "ab"]
    pods = [
        pod_manifest(f"{name}{n}", labels={"wattif.dev/pod-group": name}) for n in range(3) for name in "ab"
    ]
    scenario = load(groups + pods, scale=1.5)
    assert Counter(job.pod.group for job in scenario.jobs) == {"a": 3, "a.copy2": 3, "b": 3}
    assert len({job.pod.uid for job in scenario.jobs}) == 9
    assert {group.name for group in scenario.objects} >= {"a", "a.copy2", "b"}


def test_max_pods_cuts_a_task_but_never_a_gang(load):
    assert [job.members for job in load(samples.ALIBABA_TASKS, max_pods=3).jobs] == [1, 2]
    scenario = load(samples.CSV, max_pods=3)
    assert [job.name for job in scenario.jobs] == ["etl"]
    assert scenario.left_out == {"job after the first 3 pods": 1}


def test_flags_fill_in_only_what_a_job_lacks(load):
    jobs = load(samples.CSV.replace(",4000,60", ",,"), expected_duration="1h", max_delay=0).jobs
    assert [(job.expected_seconds, job.max_delay_seconds) for job in jobs] == [(120, 7200), (3600, 0)]


@pytest.mark.parametrize(
    "option",
    [{"speedup": 0}, {"scale": float("nan")}, {"max_pods": 0}, {"max_delay": "x"}, {"cpu_per_gpu": "-1"}],
)
def test_a_bad_option_names_its_flag(option):
    with pytest.raises(InputError, match="--" + next(iter(option)).replace("_", "-")):
        WorkloadOptions(**option)
