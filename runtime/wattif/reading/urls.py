"""Checks the URL of a server, as given in a flag."""

from urllib.parse import SplitResult, urlsplit


def split_server_url(url: str, schemes: tuple[str, ...] = ("http", "https")) -> SplitResult | None:
    """None unless it has one of `schemes`, a host, a usable port if any, and no query or fragment."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in schemes and parts.hostname and parts.port != 0
    except ValueError:
        return None
    return parts if usable and not (parts.query or parts.fragment) else None
