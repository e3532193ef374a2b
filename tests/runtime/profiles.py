"""Builds the default profile with extra score plugins and arguments."""

from tests import configs
from wattif.config import parse_config


def config_document(weights=None, **args):
    enabled = [{"name": name, "weight": weight} for name, weight in (weights or {}).items()]
    one = {
        "schedulerName": "energy-scheduler",
        "plugins": {"score": {"enabled": enabled}},
        "pluginConfig": [{"name": name, "args": value} for name, value in args.items()],
    }
    return configs.config_document(one)


def profile(weights=None, kube_version=None, **args):
    return parse_config(config_document(weights, **args), kube_version=kube_version).profile_for("")
