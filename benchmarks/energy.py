"""Compares the energy and the waits of four scheduler configs, on public traces and assumed fleets.

Each is shown beside the lower bound: the least energy that any placement of the same pods could use.
"""

import argparse
import csv
import json
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
import yaml

from benchmarks.process import print_table, replay
from tests.shared import SHARED
from wattif.api import keys
from wattif.energy.calibration.curves import Curves, energy_scores
from wattif.energy.calibration.specpower import matching, median_curve, read_servers
from wattif.energy.power import Power

SCENARIOS, SWF = SHARED / "scenarios", SHARED / "data" / "swf" / "wagap-2013.swf"
PHILLY = SHARED / "data" / "philly" / "philly.csv"
POLICIES = {
    "default": SCENARIOS / "default.yaml",
    "binpack": SCENARIOS / "binpack.yaml",
    "EnergyScore": SCENARIOS / "energy-score.yaml",
    "MarginalPower": Path(__file__).parents[1] / "examples" / "marginal-power.yaml",
}
FLEETS = (
    "philly-mixed",
    "philly-mixed-renamed",
    "philly-mixed-autoscaled",
    "philly-uniform-autoscaled",
    "wagap-autoscaled",
)
# For MarginalPower: the highest ratio of energy to the lower bound, and the highest p95 wait in seconds.
TARGETS = {"philly-mixed": (1.035, np.inf), "philly-mixed-autoscaled": (1.10, 180)}
# The wagap log names no hardware. These are servers of its time with as many CPUs.
SERVERS = {"zewura": "HA8000/RS440 (AL)", "zegox": "IBM System x3400 M3 X5670"}
CORES_PER_CARD, CARDS_PER_NODE = 8, 8


def wagap_fleet(path):
    servers = read_servers(SHARED / "data" / "specpower" / "curves.csv")
    machines = [line.split()[1:] for line in SWF.with_suffix(".swf.machines").read_text().splitlines()]
    curves = {name: median_curve(matching(servers, model)) for name, model in SERVERS.items()}
    scores = energy_scores({name: Power(1000 * int(cpus), 0, curves[name]) for name, _, cpus, *_ in machines})
    specs = [("Simulation", "wagap", {"autoscaler": {"expander": "least-waste", "scaleDownAfter": "10m"}})]
    for name, count, cpus, _, kibibytes in machines:
        labels = {keys.ENERGY_SCORE: str(scores[name])}
        template = {
            "metadata": {"labels": labels, "annotations": Curves(curves[name]).annotations},
            "status": {"allocatable": {"cpu": cpus, "memory": f"{kibibytes}Ki", "pods": "110"}},
        }
        autoscale = {"min": 0, "max": int(count), "bootTime": "2m"}
        specs.append(("NodeGroup", name, {"count": 0, "autoscale": autoscale, "template": template}))
    items = [
        {"apiVersion": "sim.wattif.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}
        for kind, name, spec in specs
    ]
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))


def renamed_fleet(path):
    """Ties go to the first name, which in philly-mixed happens to be the cheapest. Here it is the dearest."""
    groups = list(yaml.safe_load_all((SCENARIOS / "philly-mixed.yaml").read_text()))
    for letter, group in zip("abc", groups, strict=True):
        group["metadata"]["name"] = f"{letter}-{group['metadata']['name']}"
    path.write_text(yaml.safe_dump_all(groups))


def independent_bound_kwh(fleet, pods):
    """Checks wattif's lower bound without its code.

    At each moment the requested GPUs go on the fleet's most frugal ones, and idle draw is added.
    """
    with PHILLY.open() as file:
        cards_of = [min(CARDS_PER_NODE, int(row["num_gpus"])) for row in csv.DictReader(file)]
    changes = [(0.0, 0)]
    with pods.open() as file:
        for row in csv.DictReader(file):
            cards = cards_of[int(row["group"].removeprefix("philly-")) - 1]
            changes += [(float(row["start"]), cards), (float(row["end"]), -cards)]
    times, steps = np.array(sorted(changes)).T
    unplaced, watts, offers = np.cumsum(steps)[:-1], 0.0, []
    for spec in (
        item["spec"] for item in yaml.safe_load_all(fleet.read_text()) if item["kind"] == "NodeGroup"
    ):
        curves = spec["template"]["metadata"]["annotations"]
        (host_idle, host_full), (idle, busy) = (
            map(float, curves[key].split(",")) for key in (keys.CPU_WATTS, keys.GPU_WATTS)
        )
        node_idle = host_idle + CARDS_PER_NODE * idle
        share = CORES_PER_CARD / int(spec["template"]["status"]["allocatable"]["cpu"])
        price = busy - idle + share * (host_full - host_idle)
        if "autoscale" in spec:
            offers.append((price + node_idle / CARDS_PER_NODE, spec["autoscale"]["max"]))
        else:
            offers.append((price, spec["count"]))
            watts += spec["count"] * node_idle
    for price, nodes in sorted(offers):
        taken = np.minimum(unplaced, CARDS_PER_NODE * nodes)
        watts, unplaced = watts + price * taken, unplaced - taken
    return float(watts @ np.diff(times)) / 3.6e6


def run(folder, fleet, policy, limit):
    """Returns the replay's summary, and a sentence for each check that it fails."""
    philly, out = fleet.startswith("philly"), folder / f"{fleet}-{policy}"
    cluster = made if (made := folder / f"{fleet}.yaml").exists() else SCENARIOS / made.name
    files = "--cluster", cluster, "--workload", PHILLY if philly else SWF, "--config", POLICIES[policy]
    summary = replay(*files, "--out", out, *limit).json()
    bound, problems = summary["energy_lower_bound_kwh"], []
    if summary["pods"]["completed"] != summary["pods"]["submitted"] and philly:
        problems.append(f"not every pod ran: {summary['pods']}")
    elif philly and abs((expected := independent_bound_kwh(cluster, out / "pods.csv")) / bound - 1) > 1e-6:
        problems.append(f"the bound is {bound:.1f} kWh, but should be {expected:.1f}")
    if policy == "MarginalPower" and fleet in TARGETS and not limit:
        ratio, wait = TARGETS[fleet]
        if summary["energy_kwh"] > ratio * bound or summary["wait_seconds"]["p95"] > wait:
            problems.append(f"the target is {ratio} times the bound, with a p95 wait of {wait} s")
    return summary, [f"{policy} on {fleet}: {problem}" for problem in problems]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fleet", action="append", choices=FLEETS, help="all by default; repeats")
    parser.add_argument("--max-pods", type=int, help="replay only the first pods, and check no target")
    parser.add_argument("--jobs", type=int, default=2, help="replays at a time")
    arguments = parser.parse_args()
    limit = ("--max-pods", arguments.max_pods) if arguments.max_pods else ()
    cases = list(product(arguments.fleet or FLEETS, POLICIES))
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(arguments.jobs) as pool:
        wagap_fleet(Path(name) / "wagap-autoscaled.yaml")
        renamed_fleet(Path(name) / "philly-mixed-renamed.yaml")
        results = dict(zip(cases, pool.map(lambda case: run(Path(name), *case, limit), cases), strict=True))
    rows = []
    for (fleet, policy), (summary, _) in results.items():
        energy, waits = summary["energy_kwh"], summary["wait_seconds"]
        change = energy / results[fleet, "default"][0]["energy_kwh"] - 1
        figures = (
            f"{energy / 1000:,.1f}",
            f"{change:+.1%}",
            f"{energy / summary['energy_lower_bound_kwh']:.3f}",
        )
        never_ran = summary["pods"]["unschedulable"]
        rows.append((fleet, policy, *figures, f"{waits['mean']:,.0f}", f"{waits['p95']:,.0f}", never_ran))
    headings = "Fleet", "Policy", "MWh", "Against default", "Times the bound", "Mean wait, s", "p95 wait, s"
    print_table((*headings, "Never ran"), rows)
    missed = [problem for _, problems in results.values() for problem in problems]
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
