"""What the chart renders, by the real Helm."""

import json
import re
import shutil
import subprocess
import tomllib
from functools import reduce

import pytest
import yaml

from scripts.manifests import generated_files
from tests.shared import ROOT
from wattif.api import keys
from wattif_sandbox.helm import CHART
from wattif_sandbox.programs import KUBERNETES_VERSION

CONFIG = {"kind": "KubeSchedulerConfiguration", "profiles": [{"schedulerName": "green"}]}


class RefusedError(Exception):
    pass


@pytest.fixture
def render(programs):
    def objects_by_kind_and_name(values=None, version=KUBERNETES_VERSION, chart=CHART):
        command = [programs["helm"], "template", "x", chart, f"--kube-version={version}", "--values=-"]
        done = subprocess.run(command, input=json.dumps(values or {}), capture_output=True, text=True)
        if done.returncode:
            raise RefusedError(done.stderr)
        return {
            f"{each['kind']}/{each['metadata']['name']}": each
            for each in yaml.load_all(done.stdout, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
            if each
        }

    return objects_by_kind_and_name


def template(objects, component):
    return objects[f"Deployment/wattif-{component}"]["spec"]["template"]


def pod_templates(objects):
    """Of every Deployment and hook."""
    found = {
        name: each["spec"]["template"] for name, each in objects.items() if "template" in each.get("spec", {})
    }
    assert {"Job/wattif-release", "Job/wattif-cleanup", "Deployment/wattif-advisor"} < found.keys()
    return found.values()


def containers(objects, component):
    spec = template(objects, component)["spec"]
    return {each["name"]: each for each in spec.get("initContainers", []) + spec["containers"]}


def test_the_generated_files_have_not_drifted(programs):
    wanted = generated_files(programs["helm"])
    present = [*(ROOT / "manifests").rglob("*.yaml"), *(CHART / "crds").iterdir()]
    assert {path: path.read_text() for path in present} == wanted, "run `make manifests`"
    assert not any("PRIVATE KEY" in text or "kind: Secret" in text for text in wanted.values())


def test_the_chart_passes_helms_lint(programs):
    subprocess.run(
        [programs["helm"], "lint", "--strict", f"--kube-version={KUBERNETES_VERSION}", CHART], check=True
    )


def test_the_chart_and_kind_name_the_versions_that_are_built_and_tested():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert (chart["version"], chart["appVersion"]) == (version, version)
    assert set(re.findall(r"wattif[:-](\d+\.\d+\.\d+)", (ROOT / "docs" / "install.md").read_text())) == {
        version
    }
    nodes = yaml.safe_load((ROOT / "kind-config.yaml").read_text())["nodes"]
    assert {node["image"] for node in nodes} == {f"kindest/node:v{KUBERNETES_VERSION}"}


def test_the_carbon_column_reaches_the_operator(render):
    found = containers(render({"carbon": {"configMap": "grid", "column": "CO2: LCA"}}), "operator")
    assert "--carbon-column=CO2: LCA" in found["operator"]["args"]


def test_every_value_is_in_the_manual():
    def names(values, prefix=""):
        for key, value in values.items():
            nested = isinstance(value, dict) and value and key not in ("resources", "image")
            yield from names(value, f"{prefix}{key}.") if nested else [prefix + key]

    manual = (ROOT / "docs" / "install.md").read_text()
    assert [
        name
        for name in names(yaml.safe_load((CHART / "values.yaml").read_text()))
        if f"`{name}" not in manual
    ] == []


@pytest.mark.parametrize(
    ("cluster", "tag", "version"),
    [
        ("v1.33.5-eks-113cf36", "", "v1.33.5"),
        ("v1.35.1+k3s1", "", "v1.35.1"),
        ("v1.37.0", "v1.36.2", "v1.36.2"),
        ("1.34", "", "v1.34.0"),
        ("1.33+", "", "v1.33.0"),
    ],
)
def test_kube_scheduler_has_the_clusters_version_and_wattif_is_told(render, cluster, tag, version):
    found = containers(render({"scheduler": {"image": {"tag": tag}}}, cluster), "scheduler")
    assert found["kube-scheduler"]["image"] == f"registry.k8s.io/kube-scheduler:{version}"
    assert f"--kube-version={version}" in found["render"]["args"]


@pytest.mark.parametrize("version", ["1.32.0", "1.37.0", "1.32", "1.37"])
def test_an_unknown_version_of_kubernetes_is_refused(render, version):
    with pytest.raises(RefusedError, match=version):
        render(version=version)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"config": CONFIG | {"profiles": [{"schedulerName": "default-scheduler"}]}}, "default-scheduler"),
        ({"config": "profiles: [{plugins: {}}]"}, "default-scheduler"),
        ({"config": {"kind": "KubeSchedulerConfiguration"}}, "default-scheduler"),
        ({"operater": {"enabled": False}}, "operater"),
        ({"operator": {"replicas": "two"}}, "replicas"),
        ({"operator": {"webhookPort": 443}}, "webhookPort"),
        ({"operator": {"webhookPort": 8080}}, "webhookPort"),
        ({"plugins": {"kubeconfig": "x"}}, "kubeconfig"),
    ],
)
def test_bad_values_are_refused(render, values, message):
    with pytest.raises(RefusedError, match=message):
        render(values)


@pytest.mark.parametrize(
    "values", [{"config": CONFIG}, {"config": yaml.dump(CONFIG)}, {"plugins": {"a.py": " x\n"}}]
)
def test_a_config_or_plugin_is_mounted_as_written_and_rolls_the_pods(render, values):
    before, after = render(), render(values)
    files = after["ConfigMap/wattif-config"]["data"]
    assert files.get("a.py") == values.get("plugins", {}).get("a.py")
    assert yaml.safe_load(files.get("config.yaml", "")) == (CONFIG if "config" in values else None)
    for component in ("scheduler", "operator"):
        assert template(before, component)["metadata"] != template(after, component)["metadata"]


def test_every_server_has_probes_and_requests_and_the_binding_port_stays_on_loopback(render):
    objects = render()
    servers = containers(objects, "scheduler") | containers(objects, "operator")
    assert servers.pop("render")["resources"]["requests"]
    for server in servers.values():
        assert {"startupProbe", "livenessProbe", "readinessProbe"} <= server.keys()
        assert server["resources"]["requests"].keys() == {"cpu", "memory"}
        assert server["securityContext"]["readOnlyRootFilesystem"]
    assert "--listen=127.0.0.1:8888" in servers["extender"]["args"]


def test_the_hooks_release_before_deletion_and_clean_up_after_it(render):
    objects = render()
    hooks = {
        name: each["metadata"].get("annotations", {}).get("helm.sh/hook") for name, each in objects.items()
    }
    cleanup = {name: "post-delete" for name in objects if name.endswith("/wattif-cleanup")}
    assert {name: hook for name, hook in hooks.items() if hook} == {
        "Job/wattif-release": "pre-delete"
    } | cleanup
    assert "Job/wattif-cleanup" in render({"operator": {"enabled": False}})


def test_the_webhook_can_listen_on_a_port_that_private_gke_reaches(render):
    objects = render({"operator": {"webhookPort": 10250}})
    operator = containers(objects, "operator")["operator"]
    assert "--webhook-listen=0.0.0.0:10250" in operator["args"]
    assert {"name": "webhook", "containerPort": 10250} in operator["ports"]
    assert "9443" not in json.dumps(objects)


@pytest.mark.parametrize(("fixed", "ids"), [(True, ["65532", "65532"]), (False, [])])
def test_no_pod_or_container_names_a_user_if_openshift_is_to_choose_it(render, fixed, ids):
    for pod in pod_templates(render({"fixedUser": fixed})):
        assert re.findall(r'"(?:runAsUser|runAsGroup|fsGroup)": (\d+)', json.dumps(pod)) == ids
        assert pod["spec"]["securityContext"]["runAsNonRoot"]


@pytest.mark.parametrize(("given", "safe"), [({}, "true"), ({keys.SAFE_TO_EVICT: "false"}, "false")])
def test_an_empty_dir_keeps_no_node_from_being_removed_unless_the_user_says_so(render, given, safe):
    for pod in pod_templates(render({"podAnnotations": given})):
        assert pod["metadata"]["annotations"][keys.SAFE_TO_EVICT] == safe


def test_release_1s_values_alone_give_what_todays_defaults_do(render, tmp_path):
    """`helm upgrade --reuse-values` takes the old chart's values.yaml in place of the new one's."""
    chart = shutil.copytree(CHART, tmp_path / "wattif")
    shutil.copy(ROOT / "tests/compatibility/release-1/stored/values.yaml", chart)
    assert render(chart=chart) == render()
    samples = yaml.safe_load((ROOT / "tests/compatibility/release-1/inputs/chart-values.yaml").read_text())
    changed = {}
    for name in samples.keys() - {"operator.enabled", "carbon.prometheus"}:
        *parents, key = name.split(".")
        reduce(lambda level, parent: level.setdefault(parent, {}), parents, changed)[key] = samples[name][
            "value"
        ]
    assert render(changed, chart=chart) == render(changed) != render()


@pytest.mark.parametrize(("value", "runs"), [(None, True), ({"enabled": False}, False)])
def test_the_advisor_comes_with_its_policy_even_if_the_value_is_absent(render, value, runs):
    objects = render({"advisor": value, "networkPolicy": {"enabled": True}})
    for kind in ("Deployment", "ClusterRole", "ValidatingAdmissionPolicyBinding", "NetworkPolicy"):
        assert (f"{kind}/wattif-advisor" in objects) == runs
    assert "ClusterRoleBinding/wattif-read-queues" not in objects
    rules = objects["ClusterRole/wattif-advisor"]["rules"] if runs else []
    assert [rule["resources"] for rule in rules if rule["verbs"] != ["list", "watch"]] == runs * [
        ["podgroups/status"]
    ]


def test_without_the_operator_nothing_of_it_is_left(render):
    optional = {"serviceMonitor": {"enabled": True}, "networkPolicy": {"enabled": True}}
    objects = render(optional | {"operator": {"enabled": False}})
    assert [name for name in objects if "operator" in name or "release" in name] == []
    assert "--gangs" not in containers(objects, "scheduler")["render"]["args"]


@pytest.mark.parametrize("component", ["scheduler", "operator", "advisor"])
def test_monitors_policies_and_budgets_select_real_pods_and_ports(render, component):
    peer = {"namespaceSelector": {"matchLabels": {"team": "monitoring"}}}
    monitor = {"enabled": True, "labels": {"release": "prometheus"}}
    objects = render({"serviceMonitor": monitor, "networkPolicy": {"enabled": True, "metricsFrom": [peer]}})
    service, monitor, policy = (
        objects[f"{kind}/wattif-{component}"] for kind in ("Service", "ServiceMonitor", "NetworkPolicy")
    )
    labels = template(objects, component)["metadata"]["labels"].items()
    ports = {
        port["name"] for each in containers(objects, component).values() for port in each.get("ports", ())
    }

    assert service["spec"]["selector"].items() <= labels
    assert {port["targetPort"] for port in service["spec"]["ports"]} == ports
    assert monitor["metadata"]["labels"]["release"] == "prometheus"
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert {endpoint["port"] for endpoint in monitor["spec"]["endpoints"]} == ports - {"webhook"}
    assert policy["spec"]["podSelector"]["matchLabels"].items() <= labels
    open_to = {port["port"]: rule.get("from") for rule in policy["spec"]["ingress"] for port in rule["ports"]}
    assert open_to == {port: None if port == "webhook" else [peer] for port in ports}
    if component != "advisor":
        budget = objects[f"PodDisruptionBudget/wattif-{component}"]
        assert budget["spec"]["selector"]["matchLabels"].items() <= labels


@pytest.mark.parametrize(("value", "granted"), [(True, True), (None, True), (False, False)])
def test_the_right_to_taint_nodes_comes_with_its_policy_even_if_the_value_is_absent(render, value, granted):
    objects = render({"operator": {"switchNodes": value}})
    rules = objects["ClusterRole/wattif-operator"]["rules"] + objects["Role/wattif-operator"]["rules"]
    assert any("nodes" in rule["resources"] and "patch" in rule["verbs"] for rule in rules) == granted
    assert any("wattif-power" in rule.get("resourceNames", ()) for rule in rules) == granted
    assert ("ValidatingAdmissionPolicyBinding/wattif-operator-nodes" in objects) == granted
