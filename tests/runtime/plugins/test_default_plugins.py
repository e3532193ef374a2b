"""Worked examples, which need no control plane. The differential test has the breadth."""

import random

import pytest

from tests.builders import node, node_manifest, pod
from tests.live.differential.generator import PREFERRED, REQUIRED, Generator
from tests.runtime.profiles import profile
from wattif.api.keys import HOSTNAME, ZONE
from wattif.api.objects import Service
from wattif.api.selector import Selector
from wattif.api.types.kinds import parse_node, parse_object, parse_pod
from wattif.cache.cluster import Cluster
from wattif.config import parse_config
from wattif.errors import InputError
from wattif.framework.decision import decide
from wattif.framework.runtime import Framework

WEB = {"app": "web"}
MIB = 2**20


def zoned(**pods_by_node):
    """Nodes a1 and a2 in one zone, b1 in another, and x in none."""
    cluster = Cluster([*(node(name, labels={ZONE: name[0]}) for name in ("a1", "a2", "b1")), node("x")])
    for name, other in pods_by_node.items():
        cluster.place(other, name)
    return cluster


def reasons(cluster, asking, version="1.34", **args):
    refusals = decide(cluster, profile(kube_version=version, **args), asking).refusals
    return {name: refusal.reasons[0].removeprefix("node(s) ") for name, refusal in refusals.items()}


def scores(plugin, cluster, asking, version="1.34", **args):
    return [
        each.get(plugin)
        for each in decide(cluster, profile(kube_version=version, **args), asking).scores.values()
    ]


def term(key=ZONE, **more):
    return {"topologyKey": key, "labelSelector": {"matchLabels": WEB}, **more}


def spread(action, **more):
    return [term(maxSkew=1, whenUnsatisfiable=action, **more)]


def test_a_cordon_refuses_pods_that_do_not_tolerate_it():
    cluster = Cluster([node("a", unschedulable=True)])
    assert reasons(cluster, pod("p")) == {"a": "were unschedulable"}
    assert reasons(cluster, pod("p", tolerations=[{"operator": "Exists"}])) == {}


def test_a_pod_that_names_a_node_fits_no_other():
    refused = reasons(Cluster([node("a"), node("b")]), pod("p", nodeName="b"))
    assert refused == {"a": "didn't match the requested node name"}


@pytest.mark.parametrize(("version", "ending"), [("1.33", "taint {gpu: yes}"), ("1.36", "taint(s)")])
def test_a_taint_is_named_only_before_1_34(version, ending):
    cluster = Cluster([node("a", taints=[{"key": "gpu", "value": "yes", "effect": "NoSchedule"}])])
    assert reasons(cluster, pod("p"), version) == {"a": f"had untolerated {ending}"}


def test_soft_taints_lower_the_score():
    taints = [{"key": key, "effect": "PreferNoSchedule"} for key in "klm"]
    cluster = Cluster([node("a"), node("b", taints=taints[:1]), node("c", taints=taints)])
    assert scores("TaintToleration", cluster, pod("p")) == [300, 201, 0]


def test_added_affinity_filters_and_scores_with_the_pods_own():
    def in_zones(*zones):
        return {"matchExpressions": [{"key": ZONE, "operator": "In", "values": list(zones)}]}

    added = {
        REQUIRED: {"nodeSelectorTerms": [in_zones("a", "b")]},
        PREFERRED: [{"weight": 10, "preference": in_zones("a")}],
    }
    asking = pod("p", affinity={"nodeAffinity": {PREFERRED: [{"weight": 30, "preference": in_zones("b")}]}})
    args = {"NodeAffinity": {"addedAffinity": added}}
    assert reasons(zoned(), asking, **args) == {"x": "didn't match scheduler-enforced node affinity"}
    assert scores("NodeAffinity", zoned(), asking, **args) == [66, 66, 200]


def test_a_pin_by_name_gives_its_reason_before_any_other_plugin():
    pin = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["b"]}]}
    asking = pod("p", affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [pin]}}})
    cluster = Cluster([node("a", unschedulable=True), node("b")])
    assert reasons(cluster, asking) == {"a": "didn't satisfy plugin(s) [NodeAffinity]"}


@pytest.mark.parametrize(("version", "refused"), [("1.33", ["a1"]), ("1.35", ["a1", "a2"])])
def test_a_sidecars_host_port_counts_from_1_34(version, refused):
    def listening(**port):
        return [{"name": "c", "restartPolicy": "Always", "ports": [{"hostPort": 80, **port}]}]

    cluster = zoned(
        a1=pod("main", containers=listening(hostIP="127.0.0.1")),
        a2=pod("sidecar", initContainers=listening()),
        b1=pod("udp", containers=listening(protocol="UDP")),
    )
    assert list(reasons(cluster, pod("p", containers=listening()), version)) == refused


@pytest.mark.parametrize(("version", "score"), [("1.35", 23), ("1.36", 74)])
def test_image_volumes_count_from_1_36(version, score):
    holder = node_manifest("a")
    holder["status"]["images"] = [
        {"names": ["pause:latest"], "sizeBytes": 500 * MIB},
        {"names": ["weights:1"], "sizeBytes": 1000 * MIB},
    ]
    asking = pod("p", volumes=[{"name": "v", "image": {"reference": "weights:1"}}])
    assert scores("ImageLocality", Cluster([parse_node(holder), node("b")]), asking, version) == [score, 0]


def test_a_hard_spread_limits_the_skew():
    cluster, skewed = zoned(a1=pod("w", labels=WEB)), "didn't match pod topology spread constraints"
    asking = pod("p", labels=WEB, topologySpreadConstraints=spread("DoNotSchedule"))
    assert reasons(cluster, asking) == {"a1": skewed, "a2": skewed, "x": f"{skewed} (missing required label)"}
    cluster.place(pod("v", labels=WEB), "b1")
    assert list(reasons(cluster, asking)) == ["x"]
    choosy = pod("p", labels=WEB, topologySpreadConstraints=spread("DoNotSchedule", minDomains=3))
    assert len(reasons(cluster, choosy)) == 4


def test_a_soft_spread_prefers_emptier_domains():
    asking = pod("p", topologySpreadConstraints=spread("ScheduleAnyway"))
    assert scores("PodTopologySpread", zoned(a1=pod("w", labels=WEB)), asking) == [0, 0, 200, 0]


def test_a_service_spreads_its_pods_by_default_from_the_moment_it_exists():
    cluster, asking = zoned(a1=pod("w", cpu=0, memory=0, labels=WEB)), pod("p", labels=WEB)
    framework = Framework(cluster, profile())
    cluster.put(Service("default", "db", Selector.of({"app": "db"})))
    assert framework.select(asking) == "a1"
    cluster.put(Service("default", "web", Selector.of(WEB)))
    assert framework.select(asking) == "x"
    assert scores("PodTopologySpread", cluster, asking) == [44, 66, 110, 200]


@pytest.mark.parametrize(
    "args",
    [
        {"defaultConstraints": [{"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "ScheduleAnyway"}]},
        {"defaultingType": "List", "defaultConstraints": spread("ScheduleAnyway")},
    ],
)
def test_default_constraints_that_kube_scheduler_refuses_are_refused(args):
    with pytest.raises(InputError, match="PodTopologySpread"):
        profile(PodTopologySpread=args)


def test_affinity_needs_company_except_for_the_first_of_its_kind():
    asking = pod("p", labels=WEB, affinity={"podAffinity": {REQUIRED: [term()]}})
    assert reasons(zoned(), asking) == {"x": "didn't match pod affinity rules"}
    assert list(reasons(zoned(b1=pod("w", labels=WEB)), asking)) == ["a1", "a2", "x"]


def test_anti_affinity_works_in_both_directions():
    loner = pod("loner", affinity={"podAntiAffinity": {REQUIRED: [term(HOSTNAME)]}})
    web = pod("web", labels=WEB)
    assert reasons(zoned(a1=web), loner) == {"a1": "didn't match pod anti-affinity rules"}
    assert reasons(zoned(a1=loner), web) == {"a1": "didn't satisfy existing pods anti-affinity rules"}


@pytest.mark.parametrize(("version", "refused"), [("1.33", []), ("1.36", ["a1"])])
def test_a_negative_namespace_selector_covers_every_namespace_from_1_34(version, refused):
    elsewhere = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["default"]}
    apart = term(HOSTNAME, namespaceSelector={"matchExpressions": [elsewhere]})
    asking = pod("p", affinity={"podAntiAffinity": {REQUIRED: [apart]}})
    assert list(reasons(zoned(a1=pod("w", labels=WEB)), asking, version)) == refused


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ({}, [0, 0, 200, 160]),
        ({"hardPodAffinityWeight": 4}, [0, 0, 200, 100]),
        ({"ignorePreferredTermsOfExistingPods": True}, [None] * 4),
    ],
)
def test_placed_pods_draw_and_repel_by_their_own_terms(args, expected):
    cluster = zoned(
        a1=pod("shy", affinity={"podAntiAffinity": {PREFERRED: [{"weight": 4, "podAffinityTerm": term()}]}}),
        b1=pod("fond", affinity={"podAffinity": {REQUIRED: [term()]}}),
    )
    assert scores("InterPodAffinity", cluster, pod("p", labels=WEB), InterPodAffinity=args) == expected


@pytest.mark.parametrize("seed", range(6))
def test_caches_and_indexes_decide_as_a_cluster_built_afresh_does(seed):
    generator, draw = Generator(seed), random.Random(seed)
    cluster = Cluster(parse_node(generator.node(name)) for name in generator.node_names)
    objects = list(map(parse_object, generator.pod_sets()))
    for each in objects:
        cluster.put(each)
    tuned = parse_config(generator.config()).profile_for("tuned-1")
    framework, manifests = Framework(cluster, tuned), [generator.pod("") for _ in range(12)]
    for index in range(80):
        manifest = draw.choice(manifests)
        manifest["metadata"]["name"] = f"p{index}"
        asking, fresh = parse_pod(manifest), Cluster(cluster.nodes)
        for each in objects:
            fresh.put(each)
        for other, name in cluster.placements():
            fresh.place(other, name)
        expected = decide(fresh, tuned, asking)
        assert decide(cluster, tuned, asking) == expected
        assert framework.select(asking) == expected.selected
        cluster.place(asking, expected.selected or draw.choice(cluster.names))
        if draw.random() < 0.8 and index > 4:
            cluster.remove(draw.choice(sorted(other.uid for other, _ in cluster.placements())))
        if draw.random() < 0.05:
            cluster.set_node(parse_node(generator.node(draw.choice(cluster.names))))
