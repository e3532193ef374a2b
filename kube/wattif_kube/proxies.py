"""Chooses the HTTP proxy for a URL from HTTPS_PROXY, HTTP_PROXY and NO_PROXY, as kubectl does.

aiohttp's own `trust_env` is not used. It knows no CIDR ranges, and a cluster behind a proxy lists its
Service range in NO_PROXY so that pods reach the API server directly. The `kubernetes` package matches those.
"""

import os
from urllib.parse import urlsplit
from urllib.request import getproxies

_LOOPBACK = "localhost,127.0.0.0/8,::1"


def proxy_for(url: str) -> str | None:
    """The proxy's URL, or None to connect directly. Loopback addresses never go through a proxy."""
    parts, proxies = urlsplit(url), getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy:
        return None
    from kubernetes.client.rest import should_bypass_proxies  # Slow to import.

    # The library compares text. So drop any password, spell out the port, and write *.example as .example.
    address = parts.netloc.rpartition("@")[2]
    if address.endswith("]") or ":" not in address:
        address += ":443" if parts.scheme == "https" else ":80"
    no_proxy = (os.environ.get("NO_PROXY") or os.environ.get("no_proxy", "")).replace("*.", ".")
    if should_bypass_proxies(f"//{address}", f"{_LOOPBACK},{no_proxy}"):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
