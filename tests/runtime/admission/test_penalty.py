import math
from itertools import pairwise

import pytest
from msgspec.structs import replace

from tests.runtime.admission.world import HOUR, World, gpu_nodes, queue
from wattif.admission.queues import paid_runs
from wattif.api.objects import PriorityClass
from wattif.api.queue import Queue
from wattif.api.resources import GPU

HIGH = PriorityClass("high", 1000)


def penalised(class_name="high", **penalty):
    return queue("q", priorityClassName=class_name, penalty={"perRun": 100, "recreate": True} | penalty)


def test_a_class_sinks_at_a_start_and_climbs_back_in_steps():
    world = World(*gpu_nodes(4), HIGH, penalised())
    world.submit("job", queue="q", members=3)
    world.wait(24 * HOUR)
    assert [value for _, value in world.class_values] == [900, 925, 950, 975, 1000]
    assert world.class_values[2][0] - 1000 == pytest.approx(HOUR * math.log2(100 / 50.5))
    assert world.wake_at == math.inf


def test_a_class_is_recreated_at_most_once_in_the_interval_and_stops_at_the_floor():
    world = World(*gpu_nodes(64), HIGH, penalised(floor=250, minInterval="30s"))
    for index in range(20):
        world.submit(f"p{index}", queue="q")
        world.wait(5)
    assert world.value("high") == 250
    assert min(later - earlier for (earlier, _), (later, _) in pairwise(world.class_values)) == 30


def test_resource_hours_are_charged_as_they_pass():
    rates = {GPU: 50, "cpu": 10, "memory": 1}
    world = World(*gpu_nodes(4), HIGH, penalised(perRun=0, perResourceHour=rates))
    world.submit("a", gpu=2, cpu="3", memory="10Gi", queue="q")
    world.wait(HOUR)
    penalty = 140 / math.log(2) / 2
    assert world.standing("q").penalty == pytest.approx(penalty)
    assert [value for _, value in world.class_values] == [975, 950, 925, 900]
    world.finish("a")
    world.wait(24 * HOUR)
    assert world.value("high") == 1000


@pytest.mark.parametrize("recreate", [True, False])
def test_groups_that_already_wait_are_ordered_by_the_new_value(recreate):
    world = World(*gpu_nodes(1), HIGH, PriorityClass("steady", 950), penalised(recreate=recreate))
    world.submit("blocker", priority=5000)
    world.submit("first", queue="q", priorityClassName="high", priority=1000)
    world.submit("second", queue="q", priorityClassName="high", priority=1000)
    world.submit("steady", priorityClassName="steady", priority=950)
    while world.running:
        world.finish(*world.running)
    assert world.started == ["blocker", "first", "steady", "second"]
    assert bool(world.class_values) == recreate


def test_a_charge_counts_from_admission_though_it_is_booked_at_the_start():
    world = World(HIGH, penalised(), binds=False)
    for name, options in ("q1", {"queue": "q"}), ("q2", {"queue": "q"}), ("steady", {"priority": 950}):
        world.submit(name, **options)
    world.put(*gpu_nodes(2))
    assert (set(world.planned), world.standing("q").penalty) == ({"q1", "steady"}, 0)


def test_the_penalty_lowers_groups_that_have_no_class():
    world = World(*gpu_nodes(1), queue("q", weight=1000, penalty={"perRun": 1}))
    for name, queue_name in ("a", "default"), ("b", "q"), ("c", "q"), ("d", "default"):
        world.submit(name, queue=queue_name)
    while world.running:
        world.wait(60)
        world.finish(*world.running)
    assert world.started == ["a", "b", "d", "c"]


def test_a_recovering_queue_evicts_none_of_its_own_pods():
    world = World(*gpu_nodes(2), HIGH, penalised())
    world.submit("first", queue="q", priorityClassName="high", priority=1000)
    world.submit("second", queue="q", priorityClassName="high", priority=world.value("high"))
    world.wait(24 * HOUR)
    world.submit("third", queue="q", priorityClassName="high", priority=world.value("high"))
    assert world.evictions == []


def test_a_group_evicts_only_if_it_outranks_with_and_without_penalties():
    world = World(*gpu_nodes(1), HIGH, penalised())
    world.submit("sunk", queue="q")
    world.submit("steady", priority=950)
    world.submit("next", queue="q")
    world.finish("sunk")
    assert (world.running, world.evictions) == (["steady"], [])
    world.wait(1.1 * HOUR)
    assert world.running == ["next"]


def test_a_pod_made_under_a_penalty_spares_a_plain_pod_that_would_preempt_it_back():
    world = World(*gpu_nodes(1), HIGH, penalised())
    world.submit("plain", queue="", nodeName="n1", priority=950)
    world.submit("sunk", queue="q", priorityClassName="high", priority=900)
    assert world.evictions == []


@pytest.mark.parametrize("saved", ["before", "after", "never"])
@pytest.mark.parametrize("members", [1, 2])
def test_a_run_is_charged_once_across_restarts(saved, members):
    world = World(*gpu_nodes(4), HIGH, penalised(halfLife="1000h"))
    if saved == "before":
        world.save()
    world.submit("job", queue="q", members=members)
    if saved == "after":
        world.save()
    for _ in range(4):
        world.restart()
        assert world.standing("q").penalty == pytest.approx(100, abs=0.1)
        world.wait(600)
        world.save()
    assert world.standing("q").ledger.charged == {}


@pytest.mark.parametrize("phase", ["Succeeded", "Failed"])
def test_a_finished_run_is_charged_once_if_only_its_status_was_saved(phase):
    world = World(*gpu_nodes(4), HIGH, penalised())
    world.save()
    unsaved = world.objects[Queue, "q"]
    world.submit("job", queue="q", members=2)
    world.finish("job-0", "job-1", phase=phase)
    world.save()
    world.objects[Queue, "q"] = unsaved
    for _ in range(2):
        world.restart()
        assert world.standing("q").penalty == 100
        world.save()


def test_a_ledger_stays_small_and_still_charges_nothing_twice(monkeypatch):
    monkeypatch.setattr(paid_runs, "MAX_REMEMBERED", 3)
    world = World(*gpu_nodes(64), HIGH, penalised(perRun=1, halfLife="1000h"))
    for index in range(30):
        world.submit(f"p{index}", queue="q")
    world.save()
    world.restart()
    assert (len(world.standing("q").ledger.charged), world.standing("q").penalty) == (3, 30)


def test_a_workflow_is_charged_once_for_all_its_steps():
    world = World(*gpu_nodes(4), HIGH, penalised(halfLife="1000h"))
    for step, workflow in enumerate(["one", "one", "two", "one"]):
        world.submit(f"step{step}", queue="q", labels={"workflows.argoproj.io/workflow": workflow})
        world.wait(HOUR)
        world.delete(f"step{step}")
        world.save()
        world.restart()
    assert world.standing("q").penalty == pytest.approx(200, abs=1)


@pytest.mark.parametrize(
    "given", [PriorityClass("system-x", 1000), PriorityClass("all", 1000, global_default=True)]
)
def test_some_classes_are_never_touched(given):
    world = World(*gpu_nodes(1), given, penalised(given.name))
    world.submit("a", queue="q")
    assert (world.class_values, world.standing("q").priority) == ([], 900)
    assert "never recreated" in world.standing("q").problem


def test_only_the_queues_own_class_is_recreated():
    world = World(*gpu_nodes(1), HIGH, PriorityClass("other", 500), penalised())
    world.submit("a", queue="q", priorityClassName="other")
    assert (world.value("high"), world.value("other")) == (900, 500)


@pytest.mark.parametrize("after", [None, queue("q"), penalised(recreate=False), penalised("other")])
@pytest.mark.parametrize("while_down", [False, True])
def test_a_class_is_restored_when_its_queue_or_penalty_goes(after, while_down):
    world = World(*gpu_nodes(1), HIGH, penalised())
    world.submit("a", queue="q")
    if while_down:
        del world.objects[Queue, "q"]
        world.objects |= {(Queue, "q"): after} if after else {}
        world.restart()
    elif after:
        world.put(after)
    else:
        world.remove(Queue, "q")
    assert world.objects[PriorityClass, "high"] == HIGH


def test_a_class_that_its_owner_replaces_or_deletes_is_followed():
    world = World(*gpu_nodes(1), HIGH, penalised(minInterval=0))
    world.submit("a", queue="q")
    world.put(PriorityClass("high", 2000))
    assert world.value("high") == 1900
    world.remove(PriorityClass, "high")
    world.wait(24 * HOUR)
    assert len(world.class_values) == 2


@pytest.mark.parametrize("forgotten_by", ["age", "number"])
def test_the_kept_pods_of_a_forgotten_workflow_are_not_charged_at_a_restart(forgotten_by, monkeypatch):
    if forgotten_by == "number":
        monkeypatch.setattr(paid_runs, "MAX_REMEMBERED", 1)
    world = World(*gpu_nodes(4), HIGH, penalised(halfLife="1000000h"))
    for name in ("one", "two", "three"):
        world.submit(name, queue="q", labels={"workflows.argoproj.io/workflow": name})
        world.finish(name)
    world.wait(8 * 24 * HOUR if forgotten_by == "age" else 1)
    for _ in range(2):
        world.save()
        world.restart()
        assert round(world.standing("q").penalty) == 300


def test_runs_that_began_while_they_were_free_are_not_charged_at_a_restart():
    world = World(*gpu_nodes(4), HIGH, penalised(perRun=0))
    world.submit("early", queue="q")
    world.wait(1)
    world.put(penalised())
    world.save()
    world.restart()
    assert world.standing("q").penalty == 0


@pytest.mark.parametrize("members", [1, 2])
def test_a_run_that_started_and_failed_with_no_operator_is_charged(members):
    world = World(*gpu_nodes(4), HIGH, penalised(), binds=False)
    world.submit("job", queue="q", members=members)
    world.save()
    for name, pod in world.pods.items():
        world.pods[name] = replace(pod, node_name="n1", started=world.now, phase="Failed")
    for _ in range(2):
        world.restart()
        assert world.standing("q").penalty == 100
        world.save()
