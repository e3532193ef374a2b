"""Makes the API server's serving certificate and its key for signing tokens, anew for each sandbox."""

from pathlib import Path

import trustme

from wattif_sandbox.credentials import write_private
from wattif_sandbox.ports import LOOPBACK

_NAME = "wattif-sandbox"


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
