"""Writes and reads the kubeconfig files with which clients reach the sandbox's API server."""

import base64
import json
import os
from pathlib import Path

import yaml

from wattif_kube.credentials import TokenCredentials

_NAME = "wattif-sandbox"


def write_private(path: Path, text: str) -> None:
    """Writes the file atomically, and readable only by its owner."""
    draft = path.with_name(f".{path.name}.draft")
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        file.write(text)
    draft.replace(path)


def write_kubeconfig(path: Path, server: str, authority: str, token: str, namespace: str = "default") -> None:
    cluster = {"server": server, "certificate-authority-data": base64.b64encode(authority.encode()).decode()}
    context = {"cluster": _NAME, "user": _NAME, "namespace": namespace}
    document = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": _NAME, "cluster": cluster}],
        "users": [{"name": _NAME, "user": {"token": token}}],
        "contexts": [{"name": _NAME, "context": context}],
        "current-context": _NAME,
    }
    write_private(path, json.dumps(document, indent=2) + "\n")


def read_kubeconfig(path: Path) -> TokenCredentials:
    """Only for a file from `write_kubeconfig`. It starts faster than the `kubernetes` package's loader."""
    document = json.loads(path.read_text())
    cluster = document["clusters"][0]["cluster"]
    authority = base64.b64decode(cluster["certificate-authority-data"]).decode()
    return TokenCredentials(cluster["server"], authority, document["users"][0]["user"]["token"])


def is_sandbox_kubeconfig(path: Path) -> bool:
    """Whether a sandbox is the file's only cluster. It is read as YAML, as kubectl may have rewritten it."""
    try:
        return [cluster["name"] for cluster in yaml.safe_load(path.read_bytes())["clusters"]] == [_NAME]
    except (OSError, yaml.YAMLError, KeyError, TypeError):
        return False
