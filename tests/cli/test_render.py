import json

import pytest
import yaml

from tests.cli.run import wattif
from tests.configs import config_document, profile

URL = "http://127.0.0.1:8888"
THEIRS = {"urlPrefix": "http://127.0.0.1:1/gpu", "prioritizeVerb": "rank", "weight": 3}


@pytest.fixture
def render(tmp_path):
    def run(document, *flags):
        path = tmp_path / "config.json"
        path.write_text(json.dumps(document))
        return wattif("render", "--config", path, "--extender-url", URL, "-o", "json", *flags)

    return run


def score_weights(rendered):
    return {entry["name"]: entry["weight"] for entry in rendered["plugins"]["score"]["enabled"]}


def test_our_plugins_go_and_every_other_weight_is_scaled(render):
    args = {"EnergyScore": {"weightMultiplier": 2}, "NodeResourcesFit": {"ignoredResources": ["a.io/b"]}}
    first = profile("a", args, multiPoint="EnergyScore=2 NodeAffinity=7")
    second = profile("b", score="-* NodeResourcesFit EnergyScore")
    result = render(config_document(first, second, extenders=[THEIRS], parallelism=4))
    document = result.json()
    assert "EnergyScore" not in result.out
    first, second = document["profiles"]
    assert score_weights(first).items() >= {"NodeAffinity": 700_000, "TaintToleration": 300_000}.items()
    assert first["pluginConfig"] == [{"name": "NodeResourcesFit", "args": args["NodeResourcesFit"]}]
    assert score_weights(second) == {"NodeResourcesFit": 100_000}
    assert (document["percentageOfNodesToScore"], document["parallelism"]) == (100, 4)
    verbs = {"filterVerb": "filter", "prioritizeVerb": "prioritize", "weight": 1, "httpTimeout": "30s"}
    ours = {"urlPrefix": URL, "nodeCacheCapable": True, "ignorable": False} | verbs
    assert document["extenders"] == [THEIRS | {"weight": 300_000}, ours]


def test_the_standard_range_leaves_weights_alone(render):
    written = config_document(
        profile(score="EnergyScore=4 ImageLocality=30000"), extenders=[THEIRS], percentageOfNodesToScore=0
    )
    document = render(written, "--score-range", "standard").json()
    assert score_weights(document["profiles"][0]) == {"ImageLocality": 30000}
    assert [extender["weight"] for extender in document["extenders"]] == [3, 4]
    assert document["percentageOfNodesToScore"] == 0


def test_gangs_add_preempt_and_a_second_entry_that_only_binds(render):
    decides, binds = render(config_document(profile()), "--gangs").json()["extenders"]
    assert [key for key in decides if key.endswith("Verb")] == ["filterVerb", "prioritizeVerb", "preemptVerb"]
    assert ([key for key in binds if key.endswith("Verb")], binds["httpTimeout"]) == (["bindVerb"], "5m")


def test_a_lease_overrides_how_the_config_was_run_before(render):
    before = {
        "leaderElection": {"leaderElect": False},
        "clientConnection": {"kubeconfig": "/etc/old", "qps": 5},
    }
    written = config_document(profile(), delayCacheUntilActive=True, **before)
    document = render(written, "--lease", "ours/wattif", "--qps", "100").json()
    assert "delayCacheUntilActive" not in document
    assert document["clientConnection"] == {"qps": 100, "burst": 200}
    lease = {"resourceLock": "leases", "resourceNamespace": "ours", "resourceName": "wattif"}
    assert document["leaderElection"] == {"leaderElect": True} | lease
    kept = render(config_document(profile(), **before), "--kubeconfig", "/etc/new").json()
    assert kept["clientConnection"] == {"kubeconfig": "/etc/new", "qps": 5}


@pytest.mark.parametrize(
    ("election", "warned"), [({}, True), ({"resourceName": "ours"}, False), ({"leaderElect": False}, False)]
)
def test_taking_the_clusters_lease_is_warned_of(render, election, warned):
    assert ("use --lease" in render(config_document(profile(), leaderElection=election)).err) == warned


def test_yaml_goes_to_stdout_or_a_file(tmp_path):
    printed = wattif("render", "--extender-url", f"{URL}/").out
    assert wattif("render", "--extender-url", URL, "--out", tmp_path / "out.yaml").out == ""
    assert (tmp_path / "out.yaml").read_text() == printed
    assert yaml.safe_load(printed)["profiles"][0]["schedulerName"] == "energy-scheduler"


@pytest.mark.parametrize(
    ("document", "flags", "message"),
    [
        (config_document(profile(score="ImageLocality=21475")), (), "21,475 of ImageLocality is too large"),
        (config_document(profile(score="EnergyScore=90001")), (), "add up to 90,001"),
        (config_document(), ("--lease", "a/b"), "a profile named default-scheduler"),
        (config_document(profile()), ("--lease", "wattif"), "expected NAMESPACE/NAME"),
        (
            config_document(profile()),
            ("--lease", "kube-system/kube-scheduler"),
            "the cluster's own scheduler",
        ),
        (config_document(extenders=[{"urlPrefix": "u", "bindVerb": "b"}]), ("--gangs",), "allows only one"),
        (
            config_document(extenders=[{"urlPrefix": URL, "filterVerb": "filter"}]),
            (),
            "already been rendered",
        ),
        (config_document(), ("--extender-url", "127.0.0.1:8888"), "expected a URL"),
        (config_document(), ("--extender-url", "http://127.0.0.1:port"), "expected a URL"),
        (config_document(), ("--out", "no/such/folder/out.yaml"), "No such file or directory"),
    ],
)
def test_refusals(render, document, flags, message):
    result = render(document, *flags)
    assert (result.code, result.out) == (2, "")
    assert message in result.err
