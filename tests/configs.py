"""Builders for scheduler configs."""

from wattif.api import keys


def config_document(*profiles, **settings):
    head = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    return head | {"profiles": list(profiles)} | settings


def profile(name=keys.SCHEDULER_NAME, args=None, **points):
    """Each point is a list of words: "Name" or "Name=3" enables a plugin, and "-Name" or "-*" disables."""
    return {
        "schedulerName": name,
        "plugins": {point: _plugin_set(words.split()) for point, words in points.items()},
        "pluginConfig": [{"name": plugin, "args": values} for plugin, values in (args or {}).items()],
    }


def _plugin_set(words):
    enabled = [word.partition("=") for word in words if not word.startswith("-")]
    return {
        "enabled": [
            {"name": name} | ({"weight": int(weight)} if weight else {}) for name, _, weight in enabled
        ],
        "disabled": [{"name": word[1:]} for word in words if word.startswith("-")],
    }
