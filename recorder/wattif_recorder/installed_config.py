"""Reads the scheduler config that wattif's chart has installed, so that a replay can use the same one.

Addresses, credentials and the code of plugins are left out.
"""

from typing import Any

from wattif.config.loading import only_config
from wattif.errors import InputError
from wattif.reading.documents import parse_objects
from wattif_kube import Client, api_path
from wattif_sim.recordings.format import ConfigLine, Unread, remote_entries

CONFIG_MAP = "wattif-config"
_KEPT = (
    "apiVersion",
    "kind",
    "profiles",
    "percentageOfNodesToScore",
    "podInitialBackoffSeconds",
    "podMaxBackoffSeconds",
)


async def installed_config(client: Client, namespace: str) -> ConfigLine | Unread | None:
    """None where wattif isn't installed."""
    found = await client.find(api_path("v1", "configmaps", namespace, CONFIG_MAP))
    if found is None:
        return None
    data = found.get("data") or {}
    plugin_files = tuple(sorted(name for name in data if name.endswith(".py")))
    try:
        document = _document(data["config.yaml"]) if "config.yaml" in data else None
    except InputError:
        return Unread("ConfigMap", f"{namespace}/{CONFIG_MAP}")
    return ConfigLine(document, plugin_files)


def _document(text: str) -> dict[str, Any]:
    value = only_config(list(parse_objects(text, CONFIG_MAP)), CONFIG_MAP).value
    kept = {key: value[key] for key in _KEPT if key in value}
    for entry in remote_entries(kept):
        entry.pop("args", None)
    if value.get("extenders"):  # The replay notes that there were other extenders, but needs no address.
        kept["extenders"] = [{"urlPrefix": "an address not recorded"}]
    return kept
