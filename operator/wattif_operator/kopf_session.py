"""The HTTP session that kopf talks to the API server through.

It uses our client's credentials and proxy, and removes `managedFields` from what kopf reads. An object's
owner can nest that field deeper than Python's `json` decodes, and one such PodGroup would stop kopf's watch.
"""

from collections.abc import AsyncIterator
from typing import Any, cast

import aiohttp
import kopf
import msgspec

from wattif_kube import Client, Manifest
from wattif_kube.nesting import decode

_MANIFEST = msgspec.json.Decoder(Manifest)


def open_session(client: Client) -> kopf.AiohttpSession:
    """kopf closes it when it stops."""

    async def send(
        request: aiohttp.ClientRequest, onward: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        credentials = client.credentials  # Read at each request, since tokens are rotated.
        request.server_hostname = credentials.server_name
        if authorization := credentials.authorization():
            request.headers["Authorization"] = authorization
        response = await onward(request)
        if response.ok and request.url.query.get("watch") == "true":
            response.content = cast(aiohttp.StreamReader, _WatchStream(response.content))
        return response

    session = aiohttp.ClientSession(
        # A new connection for each request, so that a watch never inherits one that has silently died.
        connector=aiohttp.TCPConnector(ssl=client.credentials.tls, force_close=True),
        proxy=client.credentials.proxy,
        middlewares=[send],
        response_class=_ListResponse,
    )
    return kopf.AiohttpSession(server=client.credentials.server, aiohttp_session=session)


class _ListResponse(aiohttp.ClientResponse):
    async def json(self, **options: Any) -> Any:
        if not self.ok:  # kopf expects aiohttp's own errors for a body that is not JSON.
            return await super().json(**options)
        answer = decode(_MANIFEST, await self.read())
        for item in answer.get("items") or ():
            _remove_managed_fields(item)
        return answer


class _WatchStream:
    """Stands in for a watch's `StreamReader`, of which kopf calls only `iter_chunked`."""

    def __init__(self, reader: aiohttp.StreamReader) -> None:
        self._reader = reader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._reader, name)

    async def iter_chunked(self, size: int) -> AsyncIterator[bytes]:
        unfinished = b""
        async for chunk in self._reader.iter_chunked(size):
            *lines, unfinished = (unfinished + chunk).split(b"\n")
            for line in filter(None, lines):
                event = decode(_MANIFEST, line)
                _remove_managed_fields(event["object"])
                yield msgspec.json.encode(event) + b"\n"


def _remove_managed_fields(manifest: Manifest) -> None:
    manifest.get("metadata", {}).pop("managedFields", None)
