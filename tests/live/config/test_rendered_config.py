"""The real kube-scheduler accepts what `render` prints, and runs the plugins that wattif believes it does."""

import json
import random
import re
import subprocess

import pytest

from tests.configs import config_document, profile
from tests.shared import shared
from wattif.config import load_config, parse_config
from wattif.config.layout import POINTS, lay_out
from wattif.config.schema import PluginSet, Point
from wattif.config.stock import Stock
from wattif.reading.convert import convert
from wattif_extender.render import Deployment, render
from wattif_extender.scores import WEIGHT_SCALE, ScoreRange

STARTED = "the scheduler starts to work with those plugins"


@pytest.fixture(scope="module")
def stock(rig):
    words = [rig.programs["kube-scheduler"], "--version"]
    return Stock(subprocess.run(words, capture_output=True, text=True, check=True).stdout.split()[1])


def real_layouts(rig, document):
    """Each profile's plugins, as kube-scheduler logs them once it has built its frameworks."""
    document = document | {"clientConnection": {"kubeconfig": str(rig.kubeconfig)}}
    path = rig.write("scheduler.json", document)
    words = ["--config", path, "--secure-port=0", "-v=2", "--write-config-to", rig.dir / "written.yaml"]
    done = subprocess.run(
        [rig.programs["kube-scheduler"], *words], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr[-2000:]
    logged = [json.loads(text) for text in re.findall(f'"{STARTED}" Plugins=(.*)', done.stderr)]
    return [
        comparable(
            {p: {e["Name"]: e["Weight"] for e in sets[p[0].upper() + p[1:]]["Enabled"] or ()} for p in POINTS}
        )
        for sets in logged
    ]


def comparable(layout):
    """The order counts at every point but score, where the weights do."""
    return {point: dict(names) if point == "score" else list(names) for point, names in layout.items()}


def believed(config, stock, scale):
    layouts = [
        {
            point: {name: scale * weight for name, weight in names.items() if name in stock.points}
            for point, names in layout.items()
        }
        for layout in config.layouts.values()
    ]
    return [comparable(layout) for layout in layouts]


def random_profile(rng, name, points_of):
    def words(point, able):
        enabled = [
            f"{each}={rng.randrange(6)}" for each in rng.sample(able, rng.randint(0, min(4, len(able))))
        ]
        disabled = [f"-{each}" for each in rng.sample(able, rng.randint(0, min(3, len(able))))]
        if rng.random() < 0.2:
            disabled.append("-*")
            enabled += ["PrioritySort", "DefaultBinder"] if point == "multiPoint" else []
        return " ".join(enabled + disabled)

    optional = [each for each in points_of if each not in ("PrioritySort", "DefaultBinder")]
    able = {point: [each for each in optional if point in points_of[each]] for point in POINTS}
    able = {point: names for point, names in able.items() if names} | {"multiPoint": optional}
    return profile(
        name, **{point: words(point, names) for point, names in able.items() if rng.random() < 0.5}
    )


def test_the_merge_rules_are_kube_schedulers(rig, stock):
    rng = random.Random(1)
    profiles = [profile("plain"), *(random_profile(rng, f"p{n}", stock.points) for n in range(150))]
    written = [convert(each["plugins"], dict[Point, PluginSet]) for each in profiles]
    ours = [comparable(lay_out(plugins, stock.defaults, stock.points)) for plugins in written]
    assert real_layouts(rig, config_document(*profiles)) == ours


@pytest.mark.parametrize(
    ("score_range", "scale"), [(ScoreRange.EXACT, WEIGHT_SCALE), (ScoreRange.STANDARD, 1)]
)
def test_rendering_keeps_every_stock_plugin_and_scales_its_weight(rig, stock, score_range, scale):
    rng = random.Random(2)
    points_of = stock.points | {"EnergyScore": ("preScore", "score"), "EnergyScore/two": ("score",)}
    profiles = [random_profile(rng, f"p{n}", points_of) for n in range(100)]
    profiles.append(profile("heaviest", score="TaintToleration=21474"))
    profiles.append(profile("bare", multiPoint="-* EnergyScore"))
    config = parse_config(config_document(*profiles), kube_version=f"1.{stock.minor}")
    rendered = render(config, rig.api.server, True, score_range, Deployment("wattif-system/wattif", qps=200))
    assert real_layouts(rig, rendered) == believed(config, stock, scale)


@pytest.mark.parametrize("pattern", ["data/scheduler-configs/*.yaml", "scenarios/[bde]*.yaml"])
def test_public_configs_render_to_what_kube_scheduler_accepts(rig, stock, pattern):
    folder, _, names = pattern.rpartition("/")
    paths = sorted(shared(folder).glob(names))
    assert paths
    for path in paths:
        config = load_config(path, skip_unknown=True, kube_version=f"1.{stock.minor}")
        assert real_layouts(rig, render(config, rig.api.server)) == believed(config, stock, WEIGHT_SCALE), (
            path
        )


def test_the_config_that_kube_scheduler_writes_is_read_as_it_is(rig, stock):
    (default,) = real_layouts(rig, config_document())
    config = load_config(rig.dir / "written.yaml", kube_version=f"1.{stock.minor}")
    assert believed(config, stock, 1) == [default]
    assert real_layouts(rig, render(config, rig.api.server)) == believed(config, stock, WEIGHT_SCALE)
