"""Reads a KubeSchedulerConfiguration into profiles, as kube-scheduler would."""

from wattif.config.loading import DEFAULT_DOCUMENT, Config, load_config, parse_config

__all__ = ["DEFAULT_DOCUMENT", "Config", "load_config", "parse_config"]
