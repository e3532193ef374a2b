"""Free loopback ports that stay free while their server starts, dies and starts again.

Binding port 0 and closing it is a race with every other process. So ports come from below the range
that kernels hand to outgoing connections, and the same number in UDP is held as a claim that other
sandboxes see, and that ends with this process.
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
