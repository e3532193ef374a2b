"""Times whole `wattif replay` processes on Pod manifests, with and without spread and anti-affinity rules.

These rules are the costliest to check, because a node's score then depends on the pods of other nodes.
"""

import argparse
import json
import random
import sys
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks.process import print_table, replay
from tests.builders import node_manifest, pod_manifest
from wattif.api.keys import ENERGY_SCORE, HOSTNAME, RUN_FOR, ZONE

TARGET_PODS_PER_SECOND = 5000
RUNNING_PER_NODE = 20
MEAN_RUN_SECONDS = 600
ZONES = 5


def rules(app: int) -> dict[str, Any]:
    """Every third app has one of five common kinds of rule."""
    own = {"labelSelector": {"matchLabels": {"app": f"app-{app}"}}}

    def spread(key: str, action: str) -> dict[str, Any]:
        return {"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": action, **own}

    apart = {"topologyKey": HOSTNAME, **own}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}
    preferred = {
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 50, "podAffinityTerm": apart}]
    }
    kinds: list[dict[str, Any]] = [
        {"topologySpreadConstraints": [spread(ZONE, "DoNotSchedule")]},
        {"topologySpreadConstraints": [spread(ZONE, "ScheduleAnyway"), spread(HOSTNAME, "ScheduleAnyway")]},
        {"affinity": {"podAntiAffinity": required}},
        {"affinity": {"podAntiAffinity": preferred}},
        {
            "topologySpreadConstraints": [spread(ZONE, "DoNotSchedule")],
            "affinity": {"podAntiAffinity": required},
        },
    ]
    return {} if app % 3 else kinds[app // 3 % len(kinds)]


def pods(options: argparse.Namespace, with_rules: bool) -> Iterator[dict[str, Any]]:
    draw = random.Random(1)
    sizes = [(f"{draw.randint(1, 8) * 250}m", f"{draw.randint(1, 6)}Gi") for _ in range(options.apps)]
    moment = datetime(2025, 1, 1, tzinfo=UTC)
    for index in range(options.pods):
        moment += timedelta(seconds=draw.expovariate(options.nodes * RUNNING_PER_NODE / MEAN_RUN_SECONDS))
        app = draw.randrange(options.apps)
        pod = pod_manifest(
            f"pod-{index}",
            *sizes[app],
            labels={"app": f"app-{app}"},
            annotations={RUN_FOR: f"{draw.randint(1, 2 * MEAN_RUN_SECONDS)}s"},
            **(rules(app) if with_rules else {}),
        )
        pod["metadata"]["creationTimestamp"] = moment.strftime("%Y-%m-%dT%H:%M:%SZ")
        yield pod


def nodes(count: int) -> Iterator[dict[str, Any]]:
    for index in range(count):
        labels = {ZONE: f"zone-{index % ZONES}", ENERGY_SCORE: str(40 + index % 7 * 5)}
        yield node_manifest(f"node-{index}", "32", "128Gi", labels=labels)


def write_list(path: Path, items: Iterator[dict[str, Any]]) -> Path:
    with path.open("w") as file:
        file.write('{"apiVersion": "v1", "kind": "List", "items": [\n')
        file.writelines(f"{',' if index else ''}{json.dumps(item)}\n" for index, item in enumerate(items))
        file.write("]}\n")
    return path


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--pods", type=int, default=100_000)
    parser.add_argument("--apps", type=int, default=600)
    options = parser.parse_args()
    print(f"{options.pods:,} pods of {options.apps:,} apps on {options.nodes:,} nodes\n")
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        cluster = write_list(Path(folder, "nodes.json"), nodes(options.nodes))
        workload = Path(folder, "pods.json")
        files = "--cluster", cluster, "--workload", workload
        write_list(workload, islice(pods(options, with_rules=True), 500))
        replay(*files)  # Compiles Numba's kernels, outside the timed runs.
        for title, with_rules in ("No rules", False), ("A third with rules", True):
            write_list(workload, pods(options, with_rules))
            run = replay(*files)
            completed = run.json()["pods"]["completed"]
            rate = completed / run.seconds
            rows.append(
                [title, f"{completed:,}", f"{run.seconds:.1f}", f"{rate:,.0f}", f"{run.peak_mib:.0f}"]
            )
    print_table(["Workload", "Completed", "Seconds", "Pods/s", "Peak MiB"], rows)
    return 0 if completed == options.pods and rate >= TARGET_PODS_PER_SECOND else 1


if __name__ == "__main__":
    sys.exit(main())
