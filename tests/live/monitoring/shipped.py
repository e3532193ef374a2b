"""The dashboard and the alert rules, and what their queries name."""

import json
import re

import yaml

from wattif_sandbox.helm import CHART

RULE_FILE = CHART / "monitoring" / "alerts.yaml"
GROUPS = yaml.safe_load(RULE_FILE.read_text())["groups"]
ALERTS = {rule["alert"]: rule for group in GROUPS for rule in group["rules"]}
DASHBOARD = json.loads((CHART / "monitoring" / "dashboard.json").read_text())

_GROUPING = re.compile(r"\b(?:by|on|without|ignoring) \(([^)]*)\)")
_SELECTOR = re.compile(r"\b([a-z_][a-z0-9_]*)\b(?! ?\()(\{[^}]*\})?")
_OPERATORS = ("and", "or", "unless")


def selectors(query):
    """Each metric with its matchers."""
    found = _SELECTOR.findall(_GROUPING.sub("()", query))
    return [name + matchers for name, matchers in found if name not in _OPERATORS]


def labels_named(query):
    grouped = {label for labels in _GROUPING.findall(query) for label in labels.split(", ")}
    return grouped | set(re.findall(r'(\w+)(?:=~|!~|!=|=)"', query))


def as_grafana_asks(query):
    return query.replace("$__rate_interval", "5m").replace("$queue", ".+")
