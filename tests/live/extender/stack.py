"""Starts the extender and a real kube-scheduler in front of it, as a user would."""

from prometheus_client.parser import text_string_to_metric_families

from tests.cli.run import wattif
from tests.rig import http_get, wait_for


def start_stack(rig, config, plugins=(), render_flags=(), extender_flags=()):
    """Returns the extender's process."""
    common = ["--config", config, *(word for path in plugins for word in ("--plugin", path))]
    extender = rig.start_extender(*common, *extender_flags)
    rendered = wattif("render", *common, "--extender-url", extender.url, *render_flags, "-o", "json")
    rig.start_scheduler(rendered.json() | {"leaderElection": {"leaderElect": False}})
    return extender


def metric(extender, name, **labels):
    families = text_string_to_metric_families(http_get(f"{extender.url}/metrics"))
    samples = (sample for family in families for sample in family.samples)
    return next(s.value for s in samples if s.name == f"wattif_extender_{name}" and s.labels == labels)


def wait_refused(rig, pod, text):
    """The message of the pod's PodScheduled condition, once it has `text` in it."""

    def message():
        conditions = rig.api.get("Pod", pod)["status"].get("conditions", ())
        return next((each["message"] for each in conditions if text in each.get("message", "")), None)

    return wait_for(message, f"pod {pod} to be refused with {text!r}")
