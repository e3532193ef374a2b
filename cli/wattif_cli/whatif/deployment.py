"""A variant as files to deploy: Helm values, and the Queues that it changed."""

import yaml

from wattif_sim.whatif.changes import queue_manifest
from wattif_sim.whatif.study import Study, Variant


def deployment_files(study: Study, variant: Variant, plugins: dict[str, object]) -> dict[str, str]:
    """Each file's text by its name. `plugins` are the chart's values for the plugin files."""
    scenario = study.scenario()
    before = scenario.queue_specs
    values = {"config": study.config(variant, scenario).document, **plugins}
    if scenario.settings.queue_all:
        values["operator"] = {"queueAll": True}
    remarks = [f"The variant {variant.name}."]
    remarks += [
        f"{change} is for you to arrange: the chart makes no nodes."
        for change in variant.changes
        if change.key.startswith("nodes.")
    ]
    heading = "".join(f"# {' '.join(remark.split())}\n" for remark in remarks)
    files = {"values.yaml": heading + yaml.safe_dump(values, sort_keys=False)}
    if queues := [
        queue_manifest(name, spec) for name, spec in scenario.queue_specs.items() if spec != before[name]
    ]:
        files["queues.yaml"] = yaml.safe_dump_all(queues, sort_keys=False)
    return files
