"""What is replayed: the demo, Philly and the seeded workloads, each as a folder of input files."""

import csv
import hashlib
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.checkouts import Checkout
from benchmarks.queues import FLEET, TRACE, penalised_tenants


@dataclass(frozen=True)
class Case:
    name: str
    files: dict[str, str]
    """Text by file name. case.json tells the worker what to do with the others."""

    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.files, sort_keys=True).encode()).hexdigest()[:24]

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        for name, text in self.files.items():
            (folder / name).write_text(text)


def manifest_list(objects: list[dict[str, Any]]) -> str:
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}, indent=1)


def _replay(name: str, files: dict[str, str], *arguments: str) -> Case:
    return Case(name, files | {"case.json": json.dumps({"command": ["replay", *arguments]})})


def demo_cases(checkout: Checkout) -> list[Case]:
    """One for each of the demo's scheduler configs, on the files that `wattif demo --save` writes."""
    with tempfile.TemporaryDirectory() as folder:
        command = [checkout.python, "-P", "-m", "wattif_cli", "demo", "--save", folder]
        subprocess.run(command, env=checkout.environment, check=True, stdout=subprocess.DEVNULL)
        files = {path.name: path.read_text() for path in sorted(Path(folder).iterdir())}
    inputs = ["--cluster", "cluster.yaml", "--workload", "workload.csv"]
    configs = [name for name, text in files.items() if "kind: KubeSchedulerConfiguration" in text]
    return [_replay(f"demo-{Path(name).stem}", files, *inputs, "--config", name) for name in configs]


def philly_cases(max_pods: int | None) -> list[Case]:
    if not TRACE.exists():
        sys.exit(f"Philly is not at {TRACE}. To go without it, give --only demo --only seeded.")
    files = {"philly.csv": TRACE.read_text(), "fleet.yaml": FLEET.read_text()}
    common = ["--cluster", "fleet.yaml", *(["--max-pods", str(max_pods)] if max_pods else [])]
    queued = [*common, "--workload", "philly.csv"]
    weights = {"tenants.csv": TRACE.with_name("philly_vc.csv").read_text()}
    penalty = {"penalty.json": manifest_list(penalised_tenants())}
    plain = {"plain.csv": _philly_as_plain_pods()}
    return [
        _replay("philly-plain", files | plain, *common, "--workload", "plain.csv"),
        _replay("philly-queues", files, *queued),
        _replay("philly-weighted-queues", files | weights, *queued, "--cluster", "tenants.csv"),
        _replay("philly-penalty", files | penalty, *queued, "--cluster", "penalty.json"),
    ]


def _philly_as_plain_pods() -> str:
    """Philly's reader always makes queues and gangs, so this is the trace as a table of lone pods."""
    lines = ["name,submit,duration,cpu,memory,gpu"]
    with TRACE.open(newline="") as file:
        for number, row in enumerate(csv.DictReader(file)):
            gpus = int(row["num_gpus"])
            each = min(gpus, 8)
            request = f"{row['timestamp']},{row['duration']},{8 * each},{48 * each}Gi,{each}"
            lines += [f"philly-{number}-{part},{request}" for part in range(-(-gpus // 8))]
    return "\n".join(lines) + "\n"
