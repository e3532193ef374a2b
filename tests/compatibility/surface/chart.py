"""The chart's values: the default of each, and what setting it changes in the objects that Helm renders."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import yaml

from tests.compatibility.surface.documents import leaves, values
from tests.rig.plane import find_programs

KUBERNETES_VERSION = "1.34.3"
_YAML = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def values_and_effects(root, inputs):
    """Each sample sets one value, on top of those under `given`, which it needs to have any effect."""
    chart = root / "charts" / "wattif"
    yield from values("by default", yaml.safe_load((chart / "values.yaml").read_text()))
    samples = yaml.safe_load((inputs / "chart-values.yaml").read_text())
    render = partial(_render, find_programs()["helm"], chart)
    settings = {name: (sample.get("given", {}), {name: sample["value"]}) for name, sample in samples.items()}
    wanted = {json.dumps(each) for given, one in settings.values() for each in (given, given | one)}
    with ThreadPoolExecutor(2) as pool:
        rendered = dict(zip(wanted, pool.map(render, map(json.loads, wanted)), strict=True))
    for name, (given, one) in settings.items():
        effects = list(_effects(rendered[json.dumps(given)], rendered[json.dumps(given | one)]))
        assert effects, f"the chart value {name} has no effect"
        yield from (f"{name} {effect}" for effect in effects)


def values_without_a_sample(root, inputs):
    samples = yaml.safe_load((inputs / "chart-values.yaml").read_text())
    defaults = yaml.safe_load((root / "charts" / "wattif" / "values.yaml").read_text())
    paths = {path[1:] for path, _ in leaves(defaults)}
    return sorted(path for path in paths if not any(f"{path}.".startswith(f"{name}.") for name in samples))


def _render(helm, chart, settings):
    """Each object's paths and values, by its kind and name. A text of several lines gives one for each."""
    nested = {}
    for dotted, value in settings.items():
        *parents, key = dotted.split(".")
        level = nested
        for parent in parents:
            level = level.setdefault(parent, {})
        level[key] = value
    command = [helm, "template", "wattif", chart, f"--kube-version={KUBERNETES_VERSION}", "--values=-"]
    done = subprocess.run(command, input=json.dumps(nested), capture_output=True, text=True)
    assert done.returncode == 0, f"the chart refuses {settings}: {done.stderr}"
    return {
        f"{each['kind']}/{each['metadata']['name']}": {
            (path, line.strip())
            for path, value in leaves(_containers_by_name(each))
            for line in str(value).splitlines()
            if "checksum" not in path
        }
        for each in yaml.load_all(done.stdout, _YAML)
        if each
    }


def _containers_by_name(manifest):
    pod = manifest.get("spec", {}).get("template", {}).get("spec", {})
    for key in pod.keys() & {"containers", "initContainers"}:
        pod[key] = {container["name"]: container for container in pod[key]}
    return manifest


def _effects(before, after):
    yield from (f"adds {name}" for name in after.keys() - before.keys())
    yield from (f"removes {name}" for name in before.keys() - after.keys())
    for name in before.keys() & after.keys():
        yield from (f"gives {name} {path} = {value}" for path, value in after[name] - before[name])
