"""Whatever the order in which watches deliver, and whenever reports are made, the replay decides the same."""

import json
import os
import random
import subprocess
from collections import Counter

from tests.builders import node_manifest
from tests.rig.plane import WATTIF
from tests.sim.recordings.tape import manifest
from tests.sim.verify.stage import Stage
from wattif.api import keys
from wattif.marks.batches import KIND_ORDER

QUEUES = "abc"


def play(folder, seed, steps=150):
    """Returns the stage, and how many decisions its operator made."""
    chance, stage, decided = random.Random(seed), Stage(folder, nodes=4, cpu=8), 0
    for name in QUEUES:
        limits = {"capability": {"cpu": 24}} if chance.random() < 0.3 else {}
        stage.queue(name, deserved={"cpu": 10}, holdRoomAfter="2s", usageHalfLife="30s", **limits)
    budget = {"selector": {"matchLabels": {keys.QUEUE: "a"}}, "maxUnavailable": 2}
    stage.put(manifest("PodDisruptionBudget", "budget", spec=budget, status={"disruptionsAllowed": 2}))
    stage.begin()
    for step in range(steps):
        for _ in range(chance.randrange(3)):
            chance.choice((submit, submit, end_one, end_one, disturb))(
                stage, chance, f"{step}-{len(stage.history)}"
            )
        if chance.random() < 0.03:
            stage.watches.relist([chance.choice(("Pod", "Node", "PodGroup"))])
        kinds = [kind for kind in KIND_ORDER if chance.random() < 0.8]
        if actions := stage.cycle(chance.choice((0.05, 0.3, 2)), kinds, log=chance.random() < 0.2):
            decided += len(actions.plans) + sum(len(each.pods) for each in actions.evictions)
        if chance.random() < 0.5:
            stage.admission.group_reports(stage.now + 0.01)
            stage.admission.queue_reports(stage.now + 0.01)
            stage.admission.standings(stage.now + 0.02)
        if chance.random() < 0.7:
            stage.bind_admitted()
        for pod in stage.pods():
            if "deletionTimestamp" in pod["metadata"] and chance.random() < 0.5:
                stage.delete(pod["metadata"]["name"])
        if chance.random() < 0.01:
            stage.write_log()
            stage.start_term()
    stage.write_log()
    return stage, decided


def submit(stage, chance, name):
    queue, members = chance.choice(QUEUES), chance.choice((1, 1, 1, 2, 4))
    annotations = {keys.EXPECTED_DURATION: "3s"} if chance.random() < 0.3 else {}
    fields = {"cpu": chance.choice((1, 1, 2, 6)), "priority": chance.choice((0, 0, 0, 5))}
    if members > 1:
        spec = {"minMember": members - chance.randrange(2), "queue": queue, "scheduleTimeoutSeconds": 5}
        stage.put(manifest("PodGroup", name, spec=spec))
    for number in range(members):
        group = name if members > 1 else None
        stage.pod(f"{name}-{number}", queue, group, annotations=dict(annotations), **fields)


def end_one(stage, chance, _):
    if running := [pod for pod in stage.pods() if pod.get("status", {}).get("phase") == "Running"]:
        group = chance.choice(running)["metadata"]["name"].rpartition("-")[0]
        for name in (pod["metadata"]["name"] for pod in running):
            if name.rpartition("-")[0] == group and chance.random() < 0.9:
                stage.set_status(name, phase=chance.choice(("Succeeded", "Succeeded", "Failed")))
                if chance.random() < 0.5:
                    stage.delete(name)


def disturb(stage, chance, name):
    node, pod = stage.get(f"node-{chance.randrange(4)}", "Node"), chance.choice(stage.pods() or [None])
    match chance.randrange(6):
        case 0:
            node["spec"]["unschedulable"] = chance.random() < 0.3
            stage.put(node)
        case 1:
            stage.put(node)  # A heartbeat.
        case 2 if pod:
            pod["metadata"]["annotations"]["example.com/note"] = name
            stage.put(pod)
        case 3 if pod:
            refused = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": name}
            stage.set_status(
                pod["metadata"]["name"], conditions=[refused, {"type": "Ready", "status": "False"}]
            )
        case 4:
            stage.set_status("budget", "PodDisruptionBudget", disruptionsAllowed=chance.randrange(3))
        case 5 if chance.random() < 0.2:
            stage.put(node_manifest(f"node-{name}", 4))


def test_every_decision_matches(tmp_path):
    kinds = Counter()
    for seed in range(6):
        stage, decided = play(tmp_path, seed)
        verdict = stage.verify()
        assert (verdict["matched"], verdict["not_checked"]) == (decided, []), f"seed {seed}"
        kinds.update(verdict["matched_by_kind"])
    assert set(+kinds) == {"admissions", "held_room", "withdrawals", "ungatings", "evictions"}


def test_the_hash_seed_changes_no_decision(tmp_path):
    stage, decided = play(tmp_path, 100)
    command = [*WATTIF, "replay", "--workload", stage.write(), "--verify", "-o", "json"]
    done = subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": "7"}, capture_output=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads(done.stdout)["matched"] == decided
