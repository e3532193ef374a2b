"""Builds small replays, and audits `pods.csv`."""

import csv
from collections import defaultdict

from msgspec.structs import replace

from wattif.api.pod import container_shape
from wattif.api.resources import GPU
from wattif.config import load_config
from wattif_sim.core.job import Job
from wattif_sim.core.scenario import Scenario
from wattif_sim.replay import Replay


def job(name, submit=0, duration=100, cpu=1, gpu=0, priority=0, preempts=True, **fields):
    shape = container_shape({"cpu": round(1000 * cpu), "memory": 2**30} | ({GPU: gpu} if gpu else {}))
    return Job(name, submit, duration, replace(shape, priority=priority, preempts=preempts), **fields)


def job_of(pod, submit=0, duration=100, **fields):
    return Job(pod.name, submit, duration, pod.shape, pod=pod, **fields)


def replay(nodes, jobs, config=None, until=float("inf"), out=None, **fields):
    """The summary, and each run as (name, node, start, end) in the order of their ends."""
    scenario = Scenario(nodes=nodes, jobs=sorted(jobs, key=lambda item: item.submit), **fields)
    running, runs = Replay(scenario, config or load_config(None), out), []
    engine = running.engine
    engine.pods.on_stop.append(lambda run: runs.append((run.pod.name, run.node, run.start, engine.clock.now)))
    return running.run(until).summary, runs


def read_pods(folder):
    with (folder / "pods.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def peak_use(rows, request_of):
    """The most that was ever requested at once on any node."""
    changes = defaultdict(list)
    for row in rows:
        if row["node"]:
            changes[row["node"]] += [
                (float(row["start"]), request_of(row)),
                (float(row["end"]), -request_of(row)),
            ]
    peak = 0
    for node_changes in changes.values():
        used = 0
        for _, change in sorted(node_changes):
            used += change
            peak = max(peak, used)
    return peak
