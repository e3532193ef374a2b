"""Writes a sweep's chosen variant as files to deploy: Helm values, and any Queues that it changed."""

import sys
from collections.abc import Iterator
from copy import copy
from typing import Any

import yaml

from wattif.api.keys import SCHEDULER_NAME
from wattif.config.schema import DEFAULT_SCHEDULER
from wattif_sim.core.scenario import Scenario
from wattif_sim.whatif.changes import queue_manifest
from wattif_sim.whatif.folder import SweepFolder
from wattif_sim.whatif.study import Study, Variant


def write_deployment(
    folder: SweepFolder, study: Study, scenario: Scenario, variant: Variant, plugins: dict[str, object]
) -> None:
    """`plugins` are the chart's values for the plugin files."""
    changed = copy(scenario)
    document = study.config(variant, changed).document
    profiles, renamed = _deployable(document.get("profiles") or [{}])
    values = {"config": document | {"profiles": profiles}, **plugins}
    if scenario.settings.queue_all:
        values["operator"] = {"queueAll": True}
    remarks = list(_left_to_do(study, variant, renamed))
    heading = "".join(f"# {' '.join(line.split())}\n" for line in (f"The variant {variant.name}.", *remarks))
    written = [folder.write("values.yaml", heading + yaml.safe_dump(values, sort_keys=False))]
    specs = {name: spec for name, spec in changed.queue_specs.items() if spec != scenario.queue_specs[name]}
    if specs:
        queues = map(queue_manifest, specs, specs.values())
        written.append(folder.write("queues.yaml", yaml.safe_dump_all(queues, sort_keys=False)))
    else:
        (folder.path / "queues.yaml").unlink(missing_ok=True)
    print(*(f"Wrote {path}" for path in written), *remarks, sep="\n", file=sys.stderr)


def _deployable(profiles: list[dict[str, Any]]) -> tuple[list[dict[str, Any]], str]:
    """Renames a default-scheduler profile, which the chart refuses. Also returns its new name, if any."""
    names = [profile.get("schedulerName") or DEFAULT_SCHEDULER for profile in profiles]
    if DEFAULT_SCHEDULER not in names:
        return profiles, ""
    new = SCHEDULER_NAME
    while new in names:
        new += "-default"
    index = names.index(DEFAULT_SCHEDULER)
    return [*profiles[:index], profiles[index] | {"schedulerName": new}, *profiles[index + 1 :]], new


def _left_to_do(study: Study, variant: Variant, renamed: str) -> Iterator[str]:
    if renamed:
        yield f"The profile {DEFAULT_SCHEDULER} is now {renamed}: point its pods at that schedulerName."
    for change in variant.changes:
        if change.key.startswith("nodes."):
            yield f"{change} is for you to arrange: the chart makes no nodes."
    if study.series:
        yield "The replay had a carbon series: set carbon.configMap or carbon.prometheus for a live one."
