"""The examples in docs/inputs.md load, and the defaults that it states are the real ones."""

import re
from dataclasses import replace

from tests.shared import ROOT
from wattif_sim.core.scenario import DEFAULT_START, AutoscalerSettings, Settings

PAGE = (ROOT / "docs" / "inputs.md").read_text()


def examples(language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", PAGE)


def test_the_examples_make_one_scenario(load):
    scenario = load(*examples("csv"), clusters=examples("yaml"))
    assert [job.name for job in scenario.jobs] == ["prepare", "train"]
    assert len(scenario.node_events) == 8
    not_default = replace(Settings(), start=DEFAULT_START, price_per_kwh=0.25)
    assert scenario.settings == replace(not_default, autoscaler=AutoscalerSettings(max_nodes=100))
