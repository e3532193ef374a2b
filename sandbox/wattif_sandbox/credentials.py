"""Writes the control plane's certificate and keys, and the kubeconfig files with which clients reach it."""

import base64
import json
import os
from pathlib import Path

import trustme
import yaml

from wattif_sandbox.ports import LOOPBACK

_NAME = "wattif-sandbox"


def write_private(path: Path, text: str) -> None:
    """Writes the file atomically, and readable only by its owner."""
    draft = path.with_name(f".{path.name}.draft")
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        file.write(text)
    draft.replace(path)


def write_serving_certificate(certificate: Path, key: Path) -> str:
    """Writes a certificate for the loopback address. Returns that of the new authority that signed it."""
    authority = trustme.CA(organization_name=_NAME)
    issued = authority.issue_cert(LOOPBACK, organization_name=_NAME)
    write_private(key, issued.private_key_pem.bytes().decode())
    issued.cert_chain_pems[0].write_to_path(certificate)
    return authority.cert_pem.bytes().decode()


def write_signing_key(path: Path) -> None:
    """A new key, with which the API server signs the tokens of service accounts."""
    write_private(path, trustme.CA().private_key_pem.bytes().decode())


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


def is_sandbox_kubeconfig(path: Path) -> bool:
    """Whether a sandbox is the file's only cluster. It is read as YAML, as kubectl may have rewritten it."""
    try:
        return [cluster["name"] for cluster in yaml.safe_load(path.read_bytes())["clusters"]] == [_NAME]
    except (OSError, yaml.YAMLError, KeyError, TypeError):
        return False
