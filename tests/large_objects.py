"""Valid objects that a tenant can make large or costly. At `scale` 1 they near the API server's limit."""

from tests.builders import pod_manifest
from wattif.api import keys
from wattif.api.limits import MAX_POD_RULES
from wattif.api.types.custom import API_VERSION

NAMESPACE = "tenant"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def pod(name="large", **spec):
    return pod_manifest(name, **{"cpu": "10m", "memory": "1Mi", "namespace": NAMESPACE} | spec)


def container(name, limits=None, **fields):
    return {"name": name, "image": "pause", "resources": {"limits": limits or {}}} | fields


def extended(count):
    return {f"example.com/r{i}": "1" for i in range(count)}


def not_in(key, *values):
    return {"key": key, "operator": "NotIn", "values": list(values)}


def term(*expressions, key=keys.HOSTNAME, **fields):
    """It covers every namespace."""
    selector = {"matchExpressions": list(expressions)}
    return {"topologyKey": key, "labelSelector": selector, "namespaceSelector": {}} | fields


def preferring(terms):
    return pod(affinity={"podAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": t} for t in terms]}})


def named(api_version, kind, name, **spec):
    metadata = {"name": name, "namespace": NAMESPACE}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def member(name="large", **spec):
    return pod(name, labels={keys.POD_GROUP: "group"}, **spec)


def group(name="group", **spec):
    return named(API_VERSION, "PodGroup", name, **{"queue": "tenant"} | spec)


def _running_containers(n):
    names = [f"c{i}" for i in range(n(5000))]
    states = [{"name": name, "resources": {"requests": {"cpu": "0"}}} for name in names]
    return [pod(containers=[container(name) for name in names]) | {"status": {"containerStatuses": states}}]


def _sidecars(n):
    sidecars = [
        container(f"s{i}", {f"example.com/r{i}": "1"}, restartPolicy="Always") for i in range(n(6000))
    ]
    return [pod(initContainers=sidecars)]


def _host_ports(n):
    ports = [
        {"containerPort": 80, "hostPort": 80, "hostIP": f"10.0.{i // 250}.{i % 250}"}
        for i in range(n(15_000))
    ]
    other = [each | {"hostIP": each["hostIP"].replace("10.", "11.", 1)} for each in ports]
    return [pod(name, containers=[container("c", ports=each)]) for name, each in (("a", ports), ("b", other))]


def _node_terms(role, wrap):
    def make(n):
        terms = [{"matchExpressions": [not_in(f"k{i}", "v")]} for i in range(n(12_000))]
        return [pod(affinity={"nodeAffinity": {role: wrap(terms)}})]

    return make


def _spread(n):
    rule = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    selector = {"matchExpressions": [not_in("k", "v")]}
    rules = [rule | {"topologyKey": f"k{i}", "labelSelector": selector} for i in range(n(6000))]
    return [pod(topologySpreadConstraints=rules)]


_CASES = {
    "extended resources": lambda n: [pod(containers=[container("c", extended(n(12_000)))])],
    "containers": _running_containers,
    "sidecars": _sidecars,
    "labels": lambda n: [pod(labels={f"k{i}": "v" for i in range(n(40_000))})],
    "annotations": lambda n: [pod(annotations={f"k{i}": "v" for i in range(n(30_000))})],
    "tolerations": lambda n: [
        pod(tolerations=[{"key": f"k{i}", "operator": "Exists"} for i in range(n(30_000))])
    ],
    "host ports": _host_ports,
    "node selector": lambda n: [pod(nodeSelector={f"k{i}": "v" for i in range(n(40_000))})],
    "required node terms": _node_terms(REQUIRED, lambda terms: {"nodeSelectorTerms": terms}),
    "preferred node terms": _node_terms(
        PREFERRED, lambda terms: [{"weight": 1, "preference": t} for t in terms]
    ),
    "spread constraints": _spread,
    "preferred pod terms": lambda n: [preferring(term(not_in(f"k{i}", "v")) for i in range(n(6000)))],
    "pod terms at the limit": lambda n: [
        preferring(term(*(not_in(f"k{i}-{j}", "v") for j in range(n(200)))) for i in range(MAX_POD_RULES))
    ],
    "topology keys": lambda n: [preferring(term(not_in("k", "v"), key=f"k{i}") for i in range(n(6000)))],
    "required pod terms": lambda n: [
        pod(affinity={"podAffinity": {REQUIRED: [term(not_in(f"k{i}", "v")) for i in range(n(6000))]}})
    ],
    "anti-affinity terms": lambda n: [
        pod(affinity={"podAntiAffinity": {REQUIRED: [term(not_in(f"k{i}", "v")) for i in range(n(6000))]}})
    ],
    "selector values": lambda n: [preferring([term(not_in("app", *(f"v{i}" for i in range(n(100_000)))))])],
    "selector expressions": lambda n: [preferring([term(*(not_in(f"k{i}", "v") for i in range(n(20_000))))])],
    "comparisons": lambda n: [
        pod(
            affinity={
                "nodeAffinity": {
                    REQUIRED: {
                        "nodeSelectorTerms": [
                            {
                                "matchExpressions": [
                                    {"key": keys.HOSTNAME, "operator": "Gt", "values": [str(i)]}
                                ]
                            }
                            for i in range(n(12_000))
                        ]
                    }
                }
            }
        )
    ],
    "unlike members": lambda n: [
        group(minMember=n(2000)),
        *(member(f"m{i}", cpu=f"{i + 1}m") for i in range(n(2000))),
    ],
    "huge quantities": lambda _: [pod(f"p{i}", cpu="9e15", memory="7Ei") for i in range(6)],
    "minMember": lambda _: [group(minMember=2**31 - 1), member()],
    "minResources": lambda n: [group(minResources=extended(n(40_000)) | {"memory": "7Ei"}), member()],
    "PodGroups": lambda n: [group(f"g{i}", minMember=2) for i in range(n(5000))],
    "Services": lambda n: [
        *(named("v1", "Service", f"s{i}", selector={"app": "web", f"k{i}": "v"}) for i in range(n(5000))),
        pod(labels={"app": "web"} | {f"k{i}": "v" for i in range(n(5000))}),
    ],
    "budgets": lambda n: [
        *(
            named(
                "policy/v1",
                "PodDisruptionBudget",
                f"b{i}",
                minAvailable=0,
                selector={"matchExpressions": [not_in(f"k{i}", "v")]},
            )
            for i in range(n(5000))
        ),
        pod(),
    ],
}
CASES = list(_CASES)
ROLES = ["foreign", "waiting", "bound"]
"""Its pods are bound by another scheduler, wait in a queue, or name a queue and their own node."""


def manifests_of(case, role, scale=1.0, node="node-0"):
    manifests = _CASES[case](lambda count: max(1, round(count * scale)))
    for manifest in (each for each in manifests if each["kind"] == "Pod"):
        spec, labels = manifest["spec"], manifest["metadata"]["labels"]
        if role == "foreign":
            spec |= {"schedulerName": "another", "nodeName": node}
        else:
            labels[keys.QUEUE] = "tenant"
            spec |= {"nodeName": node} if role == "bound" else {"schedulingGates": [{"name": keys.GATE}]}
    return manifests
