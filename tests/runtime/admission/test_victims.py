"""Victims on small random clusters, against a brute force that shares no code with admission."""

import random
from collections import Counter
from dataclasses import dataclass, field
from itertools import combinations, product

import pytest

from tests import builders
from tests.runtime.admission.world import World, queue
from wattif.api.resources import GPU
from wattif.api.types.kinds import parse_object

ZONE = "topology.kubernetes.io/zone"
PRIORITY = 5
PARENT = {"a": "p", "b": "p", "c": None, "p": None}


@dataclass(eq=False)
class Task:
    name: str
    cpu: int
    gpu: int
    node: str = ""


@dataclass(eq=False)
class Job:
    name: str
    queue: str
    priority: int
    tasks: list
    least: int
    budgeted: bool = False
    one_zone: bool = False


@dataclass
class Case:
    nodes: dict
    """By name: CPUs, GPUs and zone."""
    running: list = field(default_factory=list)
    waiting: list = field(default_factory=list)
    capability: dict = field(default_factory=dict)
    deserved: dict = field(default_factory=dict)
    """Both in GPUs, by queue."""
    disruptions: int = 0


def chain(name):
    return [name, PARENT[name]] if PARENT[name] else [name]


def gpus(case, name, gone=()):
    jobs = (job for job in case.running if name in chain(job.queue))
    return sum(task.gpu for job in jobs for task in job.tasks if task not in gone)


def random_case(rng, features):
    cpus = [64] if "deserved" in features else [6, 8]
    nodes = {
        f"n{i}": (rng.choice(cpus), rng.choice([2, 4]), rng.choice("xy")) for i in range(rng.randint(1, 3))
    }
    case, free = Case(nodes), {name: [cpu, gpu] for name, (cpu, gpu, _) in nodes.items()}
    for number in range(rng.randint(4, 9)):
        cpu, gpu, tasks = rng.randint(1, 3), rng.choice([1, 1, 2]), []
        for index in range(rng.choice([1, 1, 1, 2, 3])):
            if roomy := [name for name, room in free.items() if room[0] >= cpu and room[1] >= gpu]:
                tasks.append(Task(f"j{number}-{index}", cpu, gpu, node := rng.choice(roomy)))
                free[node] = [free[node][0] - cpu, free[node][1] - gpu]
        if tasks:
            budgeted = "budget" in features and rng.random() < 0.6
            priority = PRIORITY if "deserved" in features else rng.choice([0, 1, 2, 9])
            least = rng.randint(1, len(tasks))
            case.running.append(Job(f"j{number}", rng.choice("abc"), priority, tasks, least, budgeted))
    case.disruptions = rng.randint(0, 3)
    if "capability" in features:
        case.capability = {name: gpus(case, name) + rng.randint(0, 2) for name in "ap" if rng.random() < 0.7}
    if "deserved" in features:
        case.deserved = {
            "a": gpus(case, "a") + rng.randint(1, 5),
            "b": rng.randint(0, 3),
            "c": rng.randint(0, 3),
        }
        case.deserved["a"] = min(case.deserved["a"], *case.capability.values(), 99)
        case.deserved["b"] = min(case.deserved["b"], case.capability.get("p", 99))
    for number in range(2 if "two" in features else 1):
        size = rng.randint(2, 3) if "gang" in features else 1
        sizes = [(rng.randint(1, 4), rng.randint(1, 2 if size > 1 else 4)) for _ in range(size)]
        sizes = sizes if "unlike" in features else sizes[:1] * size
        tasks = [Task(f"w{number}-{index}", *each) for index, each in enumerate(sizes)]
        case.waiting.append(Job(f"w{number}", "a", PRIORITY, tasks, size, one_zone="zone" in features))
    return case


def run(case):
    """The tasks that admission evicts, and the waiting jobs that it starts once those have left."""
    budget = {
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "b"},
        "spec": {"selector": {"matchLabels": {"budgeted": "True"}}},
        "status": {"disruptionsAllowed": case.disruptions},
    }
    world = World(parse_object(budget), grace=True)
    for name, (cpu, gpu, zone) in case.nodes.items():
        world.put(builders.node(name, cpu=cpu, memory="99Gi", gpu=gpu, labels={ZONE: zone}))
    for name in "pabc":
        spec = {
            key: {GPU: of[name]} for key in ("capability", "deserved") if name in (of := getattr(case, key))
        }
        world.put(queue(name, parent=PARENT[name] or "", **spec))
    for job in [*case.running, *case.waiting]:
        world.group(job.name, job.least)
    for job in [*case.running, *case.waiting]:
        for task in job.tasks:
            labels = {"job": job.name, "budgeted": str(job.budgeted)}
            options = {"nodeName": task.node} if task.node else {}
            if job.one_zone:
                term = {"labelSelector": {"matchLabels": {"job": job.name}}, "topologyKey": ZONE}
                options["affinity"] = {
                    "podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
                }
            options |= {"cpu": task.cpu, "priority": job.priority, "labels": labels}
            world.submit(task.name, task.gpu, job.queue, group=job.name, cycle=False, **options)
            if task.node:
                world.update(task.name, phase="Running", started=world.now - len(world.pods))
    world.cycle()
    names = {name for evicted, _ in world.evictions for name in evicted}
    for task in (task for job in case.waiting[:-1] for task in job.tasks):
        task.node = world.pods[task.name].node_name  # If it took free room, it isn't moved for a later job.
    count = len(world.evictions)
    world.delete(*sorted(names))
    started = [job for job in case.waiting if job.tasks[0].name in world.running]
    assert len(world.evictions) == count or len(case.waiting) > 1
    return {task for job in case.running for task in job.tasks if task.name in names}, started


def fits(case, jobs, gone):
    """Whether the jobs have quota and nodes without the tasks in `gone`."""
    tasks = [task for job in jobs for task in job.tasks]
    if any(
        gpus(case, name, gone) + sum(task.gpu for task in tasks) > n for name, n in case.capability.items()
    ):
        return False
    staying = [(task, task.node) for job in case.running for task in job.tasks if task not in gone]
    for nodes in product(*([task.node] if task.node else case.nodes for task in tasks)):
        used, node_of = Counter(), dict(zip(tasks, nodes, strict=True))
        for task, node in [*staying, *node_of.items()]:
            used.update({(node, 0): task.cpu, (node, 1): task.gpu})
        zones = [{case.nodes[node_of[task]][2] for task in job.tasks} for job in jobs if job.one_zone]
        if all(n <= case.nodes[node][which] for (node, which), n in used.items()) and all(
            len(each) == 1 for each in zones
        ):
            return True
    return False


def ways_to_go(job):
    """None of its tasks, some of those above its least number, or all."""
    sizes = [*range(len(job.tasks) - job.least + 1), len(job.tasks)]
    return [set(tasks) for size in sizes for tasks in combinations(job.tasks, size)]


def is_allowed(case, gone):
    hit = {job: gone & set(job.tasks) for job in case.running if gone & set(job.tasks)}
    if any(tasks not in ways_to_go(job) for job, tasks in hit.items()):
        return False
    if sum(len(tasks) for job, tasks in hit.items() if job.budgeted) > case.disruptions:
        return False
    if not case.deserved:
        return all(job.priority < PRIORITY for job in hit)
    if hit and gpus(case, "a") + sum(task.gpu for task in case.waiting[0].tasks) > case.deserved["a"]:
        return False
    for name in {job.queue for job in hit}:  # It must still have been borrowing before its last victim went.
        last = max(sum(task.gpu for task in tasks) for job, tasks in hit.items() if job.queue == name)
        if name == "a" or gpus(case, name, gone) + last <= case.deserved[name]:
            return False
    return True


def could_start(case):
    sets = (set().union(*each) for each in product(*map(ways_to_go, case.running)))
    return any(is_allowed(case, gone) and fits(case, case.waiting, gone) for gone in sets)


def assert_none_could_have_stayed(case, started, gone):
    for job in case.running:
        own = gone & set(job.tasks)
        for fewer in (each for each in ways_to_go(job) if each < own):
            assert not fits(case, started, gone - own | fewer), f"{job.name} lost more than it had to"


def cases(features, count=40):
    return [random_case(random.Random(f"{features}{seed}"), features.split()) for seed in range(count)]


EXACT = [
    "lone",
    "lone budget",
    "lone capability",
    "lone deserved",
    "gang",
    "gang capability",
    "gang unlike",
    "gang zone",
    "gang unlike zone",
]
HEURISTIC = [
    "gang budget",
    "gang deserved",
    "gang unlike budget capability",
    "lone deserved capability budget",
    "gang zone deserved capability",
]
"""Here victims compete for one budget or `deserved` across nodes, or for it as well as for quota."""


@pytest.mark.parametrize("features", EXACT + HEURISTIC)
def test_victims_are_allowed_needed_and_found(features):
    evictions = missed = 0
    for case in cases(features):
        gone, started = run(case)
        assert is_allowed(case, gone)
        assert_none_could_have_stayed(case, started, gone)
        assert not started or fits(case, started, gone)
        evictions += bool(gone)
        missed += not started and could_start(case)
    assert evictions >= 2
    assert missed <= (0 if features in EXACT else 1)


@pytest.mark.parametrize("features", ["two lone", "two lone capability", "two gang"])
def test_no_victim_is_needless_between_two_preemptors(features):
    both = 0
    for case in cases(features):
        gone, started = run(case)
        assert is_allowed(case, gone)
        assert_none_could_have_stayed(case, started, gone)
        both += len(started) == 2 and bool(gone)
    assert both >= 1
