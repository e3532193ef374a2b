"""Finds free loopback ports that stay free while their server starts, dies and starts again.

Port-picking libraries bind port 0 and close it, after which any process may take the port. So ours come
from below the range that the kernel gives to outgoing connections. To keep other sandboxes off a TCP port,
we hold the UDP port of the same number, which the kernel frees when this process ends.
"""

import random
import socket

from wattif.errors import WattifError

LOOPBACK = "127.0.0.1"
_PORTS = range(15_000, 30_000)

_claims: dict[int, socket.socket] = {}


def claim_port() -> int:
    for port in random.SystemRandom().sample(_PORTS, 200):
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind((LOOPBACK, port))
            with socket.socket() as trial:
                trial.bind((LOOPBACK, port))
        except OSError:
            claim.close()
        else:
            _claims[port] = claim
            return port
    raise WattifError(f"found no free port on {LOOPBACK}")


def release_port(port: int) -> None:
    _claims.pop(port).close()
