"""What the offline commands accept and write: config keys, JSON fields, file names and CSV columns."""

import contextlib
import json
import shutil
import tempfile
from pathlib import Path

import yaml

from tests.cli.run import wattif
from tests.compatibility.surface.documents import fields, leaves, values
from wattif_sim import Simulation

RECORDING = Path(__file__).parents[1] / "release-1" / "stored" / "recording.jsonl"
STUDY = "--cluster=cluster.yaml", "--workload=jobs.csv", "--workload=manifests.yaml"
SMALL_STUDY = "--cluster=cluster.yaml", "--workload=jobs.csv", "--jobs=1"
AXES = (
    "weight.EnergyScore=3",
    "args.NodeResourcesFit.scoringStrategy.type=MostAllocated",
    "queue.team.weight=3",
    "nodes.gpu=1",
    "seed=2",
)
COMMANDS = {
    "replay": ("replay", *STUDY, "--out=replay"),
    "replay of a recording": ("replay", f"--workload={RECORDING}"),
    "compare": ("compare", *SMALL_STUDY, "--config=default.yaml", "--config=packing.yaml", "--out=compare"),
    "sweep": ("sweep", *SMALL_STUDY, *(f"--vary={axis}" for axis in AXES), "--out=sweep"),
    "explain": ("explain", "--cluster=cluster.yaml", "--pod=explained.yaml"),
    "explain of one pod": ("explain", "--cluster=cluster.yaml", "--pod=explained.yaml", "fits"),
    "render": ("render", "--extender-url=http://127.0.0.1:8888", "--gangs", "--lease=wattif-system/wattif"),
    "calibrate": ("calibrate", "--specpower=servers.csv", "--model=R1", "--node=a"),
}


@contextlib.contextmanager
def _in_a_copy_of(inputs):
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(inputs, folder, dirs_exist_ok=True)
        with contextlib.chdir(folder):
            yield


def output_fields(_root, inputs):
    with _in_a_copy_of(inputs):
        for name, arguments in COMMANDS.items():
            printed = wattif(*arguments, "-o", "json").json()
            # These print the summary of each run, whose fields are listed under replay.
            for run in printed["runs"] if name in ("compare", "sweep") else ():
                run["summary"] = {"version": run["summary"]["version"]}
            if name == "replay of a recording":
                printed = {"recording": printed["recording"]}
            yield from fields(f"{name}:", printed)
        empty = Simulation().run()
        yield from (f"Result.summary always has {key}" for key in empty.summary)
        yield from (f"Result.timeline always has {key}" for key in empty.timeline)
        for path in (path for name in ("replay", "compare", "sweep") for path in Path(name).rglob("*.*")):
            yield from _written(path)


def _written(path):
    if path.parent.name == "variants":  # A sweep's own store, whose files are named by a digest.
        return
    yield f"--out has {path}"
    if path.parent.name == "replay" and path.suffix == ".csv":
        header = path.read_text().partition("\n")[0].split(",")
        yield from (f"{path} column {number} is {name}" for number, name in enumerate(header, 1))
    elif path == Path("replay/summary.json"):
        yield from (f"{path} has .{key}" for key in json.loads(path.read_text()))
    elif path.name == "values.yaml":
        yield from fields(f"{path}:", yaml.safe_load(path.read_text()))


def config_keys(_root, inputs):
    """The input files use every key and plugin. An unknown one is an error, or else is named in a note."""
    with _in_a_copy_of(inputs):
        rendered = wattif(
            "render", "--config=every-key.yaml", "--extender-url=http://127.0.0.1:8888", "-o", "json"
        )
        yield from values("render gives", rendered.json())
        for path, value in leaves(yaml.safe_load(Path("every-key.yaml").read_text())):
            yield f"a scheduler config may have {path}" + (f" = {value}" if path.endswith(".name") else "")
        notes = " ".join(wattif("replay", *STUDY, "-o", "json").json()["notes"])
        for manifest in yaml.safe_load_all(Path("cluster.yaml").read_text()):
            if manifest["apiVersion"].startswith("sim."):
                paths = {path.partition(".template")[0] for path, _ in leaves(manifest["spec"], ".spec")}
                yield from (f"a {manifest['kind']} may have {path}" for path in paths)
        columns = Path("jobs.csv").read_text().partition("\n")[0].split(",")
        yield from (f"a workload table may have {name}" for name in columns if repr(name) not in notes)
