"""The webhook's TLS certificates.

Replicas share one certificate authority in a Secret, and each signs its own serving certificate with it. So
the `caBundle` that the API server trusts never changes with a restart, an upgrade or a new address.
"""

import ipaddress
import logging
import ssl
import tempfile
from base64 import b64decode, b64encode
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from wattif.errors import WattifError
from wattif_kube import ApiError, Client, api_path
from wattif_operator.objects import CERTIFICATE_SECRET, ensure_exists

logger = logging.getLogger(__name__)

_LIFETIME = timedelta(days=100 * 365)
_AUTHORITY = "wattif webhook authority"


class Certificates:
    def __init__(self, client: Client, namespace: str, host: str) -> None:
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.bundle = ""
        """The authority's certificate, as `caBundle` takes it."""
        self._client = client
        self._namespace = namespace
        self._host = host

    async def refresh(self) -> None:
        """Reads the Secret again, and makes a new authority if it was deleted."""
        data = await self._stored()
        if data["tls.crt"] == self.bundle:
            return
        try:
            authority = x509.load_pem_x509_certificate(b64decode(data["tls.crt"]))
            signer = load_pem_private_key(b64decode(data["tls.key"]), None)
            if not isinstance(signer, ec.EllipticCurvePrivateKey):
                raise ValueError("the key is not an elliptic-curve key")
        except (KeyError, ValueError, TypeError) as error:
            raise WattifError(
                f"the Secret {self._namespace}/{CERTIFICATE_SECRET} does not hold an authority that the "
                f"operator made ({error}); delete it to get a new one"
            ) from error
        with tempfile.NamedTemporaryFile(buffering=0) as chain:  # ssl can load a key only from a file.
            chain.write(_serving_pair(self._host, authority, signer))
            self.tls.load_cert_chain(chain.name)
        self.bundle = data["tls.crt"]

    async def _stored(self) -> dict[str, str]:
        path = api_path("v1", "secrets", self._namespace, CERTIFICATE_SECRET)
        while True:
            secret = await ensure_exists(self._client, "Secret", self._namespace, CERTIFICATE_SECRET)
            data: dict[str, str] = secret.get("data", {})
            if data.get("tls.crt"):
                return data
            unchanged = {"resourceVersion": secret["metadata"]["resourceVersion"]}
            try:
                await self._client.patch(path, {"metadata": unchanged, "data": _new_authority()})
                logger.info("made the webhook's certificate authority")
            except ApiError as error:
                if error.status != 409:  # Otherwise another replica came first.
                    raise


def _new_authority() -> dict[str, str]:
    key = ec.generate_private_key(ec.SECP256R1())
    certificate = (
        _draft(_AUTHORITY, key, _name(_AUTHORITY))
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .sign(key, SHA256())
    )
    pems = {"tls.crt": certificate.public_bytes(Encoding.PEM), "tls.key": _pem(key)}
    return {name: b64encode(pem).decode() for name, pem in pems.items()}


def _serving_pair(host: str, authority: x509.Certificate, signer: ec.EllipticCurvePrivateKey) -> bytes:
    name: x509.GeneralName
    try:
        name = x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        name = x509.DNSName(host)
    key = ec.generate_private_key(ec.SECP256R1())
    certificate = (
        _draft("wattif webhook", key, authority.subject)
        .add_extension(x509.SubjectAlternativeName([name]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(signer, SHA256())
    )
    return _pem(key) + certificate.public_bytes(Encoding.PEM)


def _draft(subject: str, key: ec.EllipticCurvePrivateKey, issuer: x509.Name) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder(
            issuer_name=issuer,
            subject_name=_name(subject),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
        )
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + _LIFETIME)
    )


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
