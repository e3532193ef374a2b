"""Describes what users can depend on in a checkout, as lines of text that are each one promise.

A line is worded so that it stays true when something is added, and becomes false when something is removed
or changed. These modules run on old releases too, so they use only public interfaces and `tests.rig`.
"""

from tests.compatibility.surface import chart, commands, definitions, files, keys, python_names, served

TOPICS = {
    "commands": commands.commands_and_flags,
    "environment": keys.environment_variables,
    "labels-and-annotations": keys.labels_and_annotations,
    "python": python_names.public_names,
    "proto": python_names.proto_fields,
    "outputs": files.output_fields,
    "config": files.config_keys,
    "crds": definitions.crd_fields,
    "chart": chart.values_and_effects,
    "served": served.routes_and_metrics,
    "calibration": served.calibration_fields,
}
"""Each takes the checkout's root and a release's `inputs` folder, and yields lines."""

FIXTURES = {"chart": "programs", "served": "programs", "calibration": "start_prometheus"}
"""These topics run Helm, a control plane or Prometheus. The fixture skips the test where that is missing."""
