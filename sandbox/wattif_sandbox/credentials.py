"""The control plane's keys, and kubeconfig files that reach it."""

import base64
import datetime
import ipaddress
import json
import os
from pathlib import Path

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from wattif_sandbox.ports import LOOPBACK

_NAME = "wattif-sandbox"


def write_private(path: Path, text: str) -> None:
    """Only the owner can read the file, and nobody sees half of it."""
    draft = path.with_name(f".{path.name}.draft")
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        file.write(text)
    draft.replace(path)


def write_key(path: Path) -> ec.EllipticCurvePrivateKey:
    key = ec.generate_private_key(ec.SECP256R1())
    form = serialization.PrivateFormat.TraditionalOpenSSL
    write_private(
        path, key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()).decode()
    )
    return key


def write_certificate(path: Path, key: ec.EllipticCurvePrivateKey) -> None:
    """A self-signed certificate for the loopback address, which is its own authority."""
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, _NAME)])
    now = datetime.datetime.now(datetime.UTC)
    address = x509.IPAddress(ipaddress.ip_address(LOOPBACK))
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=1))
        .not_valid_after(now + datetime.timedelta(days=365))
        .add_extension(x509.SubjectAlternativeName([address]), critical=False)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
    path.write_bytes(certificate.public_bytes(serialization.Encoding.PEM))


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
    """True only if it holds nothing else, even after kubectl has rewritten it."""
    try:
        return [cluster["name"] for cluster in yaml.safe_load(path.read_bytes())["clusters"]] == [_NAME]
    except (OSError, yaml.YAMLError, KeyError, TypeError):
        return False
