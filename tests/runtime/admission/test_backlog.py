"""A large backlog: the search by size decides as the plain search does, and a cycle's work stays bounded."""

import random
from collections import Counter

import pytest

from tests import builders
from tests.runtime.admission.world import World, gpu_nodes, queue
from wattif.admission.pending import budget, search
from wattif.admission.queues.fair_share import FairShare
from wattif.admission.turn import Turns
from wattif.api import keys
from wattif.api.resources import GPU

ONE_PER_NODE = {
    "podAntiAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": [
            {"topologyKey": keys.HOSTNAME, "labelSelector": {"matchLabels": {"app": "solo"}}}
        ]
    }
}


def story(seed):
    """Plays random arrivals and ends, and returns all that admission decided along the way."""
    rng = random.Random(seed)
    nodes = [
        builders.node(f"n{i}", cpu=16, memory="64Gi", gpu=4, labels={"pool": "ab"[i % 2]}) for i in range(4)
    ]
    queues = [queue("top", **({"capability": {GPU: 10}} if rng.random() < 0.5 else {}))]
    for name in "xyz":
        spec = {"holdRoomAfter": rng.choice(["1m", "10m"])}
        spec |= {"parent": "top"} if rng.random() < 0.5 else {}
        spec |= {"deserved": {GPU: rng.choice([2, 6])}} if rng.random() < 0.4 else {}
        spec |= {"capability": {"cpu": "24"}} if rng.random() < 0.3 else {}
        queues.append(queue(name, **spec))
    world, decided = World(*nodes, *queues), []
    for index in range(70):
        estimate = {keys.EXPECTED_DURATION: rng.choice(["1m", "5m", "1h"])} if seed % 2 else {}
        world.submit(
            f"j{index}",
            gpu=rng.choice([0, 1, 1, 2, 4]),
            cpu=rng.choice([1, 2, 8, 12]),
            memory=f"{rng.randint(1, 40)}Gi",
            queue=rng.choice("xyz"),
            members=rng.choice([1, 1, 1, 2, 3]),
            priority=rng.choice([0, 0, 0, 5]),
            nodeSelector=rng.choice([{}, {}, {"pool": "a"}]),
            annotations=estimate,
        )
        world.wait(rng.choice([1, 10, 45]))
        if world.running and rng.random() < 0.5:
            job = rng.choice(world.running).split("-")[0]
            world.finish(*(name for name in world.running if name.split("-")[0] == job))
        decided.append(
            {name: (pod.planned_node, pod.admitted, pod.gates) for name, pod in world.pods.items()}
        )
    return decided, world.evictions


@pytest.mark.parametrize("seed", range(24))
def test_the_search_by_size_changes_no_decision(seed, monkeypatch):
    monkeypatch.setattr(search, "FEW_CLASSES", 10**6)
    plain = story(seed)
    monkeypatch.setattr(search, "FEW_CLASSES", 0)
    assert story(seed) == plain


@pytest.fixture
def calls(monkeypatch):
    """Counts turns, tests of a range of sizes, and keys for the order."""
    counts = Counter()

    def count(owner, method, name):
        real = getattr(owner, method)
        monkeypatch.setattr(owner, method, lambda *args: counts.update([name]) or real(*args))

    count(Turns, "in_order", "turns")
    count(FairShare, "key", "keys")
    count(search, "heappop", "steps")
    return counts


BACKLOGS = {
    "no room": ({}, {}),
    "deserved": ({"deserved": {GPU: 64}}, {}),
    "capability": ({"capability": {GPU: 4}}, {}),
    "one full pool": ({}, {"nodeSelector": {keys.HOSTNAME: "n1"}}),
    "nothing to preempt": ({}, {"priority": 5}),
}


@pytest.mark.parametrize("starving", [False, True])
@pytest.mark.parametrize("kind", BACKLOGS)
def test_a_pod_that_ends_costs_few_steps_behind_a_backlog_of_different_sizes(kind, starving, calls):
    spec, options = BACKLOGS[kind]
    world = World(*gpu_nodes(4, 4), queue("busy", **spec), request_nodes=False)
    world.submit("without a card", gpu=0)
    for index in range(1000):
        world.submit(f"p{index:04}", queue="busy", memory=f"{2000 - index}Mi", cycle=False, **options)
    world.cycle()
    world.wait(7200 * starving)
    before = set(world.running)
    calls.clear()
    world.finish("p0000")
    assert len(set(world.running) - before) == 1
    assert calls["turns"] < 10
    assert calls["steps"] < 300


def test_pods_that_lack_different_resources_are_ruled_out_together(calls):
    """Their least CPU and their least memory would fit, but no pod asks for both."""
    world = World(builders.node("n", cpu=64, memory="512Gi"), request_nodes=False)
    world.submit("large", gpu=0, cpu=60, memory="500Gi")
    world.submit("small", gpu=0)
    for index in range(1000):
        size = (f"{5000 + index}m", "1Gi") if index % 2 else (1, f"{20_000 + index}Mi")
        world.submit(f"p{index}", gpu=0, cpu=size[0], memory=size[1], cycle=False)
    world.cycle()
    calls.clear()
    world.finish("small")
    assert (world.running, calls["turns"]) == (["large"], 0)
    assert calls["steps"] < 100


def solo_backlog(count):
    """Each waiting pod has room by arithmetic, and fails on its anti-affinity."""
    world = World(*gpu_nodes(8), queue("busy"), queue("other"), request_nodes=False)
    for index in range(count):
        options = {"memory": f"{1000 + index}Mi", "labels": {"app": "solo"}, "affinity": ONE_PER_NODE}
        world.submit(f"p{index:04}", queue="busy", priority=5, cycle=False, **options)
    return world


def test_a_queue_whose_pods_keep_failing_yields_to_the_others(calls):
    world = solo_backlog(1000)
    world.submit("small", queue="other", cycle=False)
    actions = world.admission.cycle(world.now)
    assert [plan.pod.name for plan in actions.plans.values()] == ["p0000", "small"]
    assert calls["turns"] < 3 * budget.MAX_FAILED_STEPS
    assert actions.wake_at == world.now


def test_the_end_of_a_backlog_gets_its_turn_though_room_comes_free_before_every_cycle():
    world = solo_backlog(600)
    world.submit("z-last", queue="busy", priority=5, memory="5Gi", cycle=False)
    for index in range(40):
        world.submit(f"plain{index}", queue="", gpu=0, nodeName="n1", priority=9, cycle=False)
    admitted = []
    for index in range(40):
        world.admission.delete_pod(world.pods[f"plain{index}"].uid, world.now)
        admitted += [plan.pod.name for plan in world.admission.cycle(world.now).plans.values()]
    assert admitted == ["p0000", "z-last"]


@pytest.mark.parametrize("seed", range(4))
def test_trees_that_mix_priorities_change_no_decision(seed, monkeypatch):
    monkeypatch.setattr(search, "FEW_CLASSES", 0)
    apart = story(seed)
    monkeypatch.setattr(search, "FEW_PRIORITIES", 0)
    assert story(seed) == apart


def test_a_sweep_ends():
    world = solo_backlog(600)
    cycles = next(count for count in range(50) if world.admission.cycle(world.now).wake_at > world.now)
    assert cycles > 1


def test_a_burst_is_admitted_in_several_cycles():
    count = budget.MAX_ADMITTED_STEPS + 100
    world = World(*gpu_nodes(*[0] * 20))
    for index in range(count):
        world.submit(f"p{index}", gpu=0, cycle=False)
    first, second = world.admission.cycle(world.now), world.admission.cycle(world.now)
    assert (len(first.plans), first.wake_at, len(second.plans)) == (count - 100, world.now, 100)


def test_an_admission_under_a_parent_does_not_rank_all_its_children_again(calls):
    children = [queue(f"q{index}", parent="top") for index in range(50)]
    world = World(*gpu_nodes(*[8] * 25), queue("top"), queue("other"), *children, request_nodes=False)
    for index in range(200):
        world.submit(f"p{index}", queue=f"q{index % 50}", cycle=False)
    world.submit("outsider", queue="other", cycle=False)
    calls.clear()
    world.cycle()
    assert "outsider" in world.started[:2]
    assert Counter(world.pods[name].queue for name in world.started[:101]).most_common(1)[0][1] == 2
    assert calls["keys"] < 3 * 200


def test_one_failed_search_for_victims_speaks_for_larger_pods(calls):
    """The borrower's two pods would make room together, but it only borrows one of them."""
    owner, borrower = queue("owner", deserved={GPU: 2}), queue("borrower", deserved={GPU: 1})
    world = World(*gpu_nodes(2), owner, borrower, request_nodes=False)
    for name in "ab":
        world.submit(name, queue="borrower")
    world.wait(10)
    for index in range(500):
        world.submit(f"p{index:03}", gpu=2, queue="owner", memory=f"{1000 + index}Mi", cycle=False)
    world.submit("smaller", gpu=1, queue="owner", memory="9Gi", cycle=False)
    calls.clear()
    world.cycle()
    assert "smaller" in world.running
    assert len(world.evictions) == 1
    assert calls["turns"] < 10
