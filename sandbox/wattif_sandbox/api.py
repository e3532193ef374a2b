"""A small blocking client of the sandbox's API server, on plain manifests."""

import base64
import builtins
import json
import ssl
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import urlencode

import msgspec
import urllib3

from wattif.errors import WattifError

Manifest = dict[str, Any]

_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


class ApiError(WattifError):
    """`status` is the HTTP status, or 0 where the server was not reached."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class _Resource(NamedTuple):
    prefix: str
    plural: str
    namespaced: bool


class Api:
    """Objects are named by kind, such as "Pod". Safe to share between threads."""

    def __init__(self, server: str, authority: str, token: str) -> None:
        self.server = server
        self.authority = authority
        self.token = token
        context = ssl.create_default_context(cadata=authority)
        self._pool = urllib3.connection_from_url(server, ssl_context=context, maxsize=32, retries=False)
        self._resources: dict[str, _Resource] = {}
        self._closed = False

    @classmethod
    def from_kubeconfig(cls, path: Path) -> Self:
        """Reads a kubeconfig that the sandbox wrote."""
        document = json.loads(path.read_text())
        cluster = document["clusters"][0]["cluster"]
        authority = base64.b64decode(cluster["certificate-authority-data"]).decode()
        return cls(cluster["server"], authority, document["users"][0]["user"]["token"])

    def close(self) -> None:
        self._closed = True
        self._pool.close()

    def create(self, manifest: Manifest, **query: str) -> Manifest:
        namespace = manifest["metadata"].get("namespace") or "default"
        return self.request("POST", self.path(manifest["kind"], None, namespace), manifest, **query)

    def get(self, kind: str, name: str, namespace: str = "default") -> Manifest | None:
        try:
            return self.request("GET", self.path(kind, name, namespace))
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def list(
        self, kind: str, namespace: str | None = None, labels: str = "", fields: str = ""
    ) -> list[Manifest]:
        """In all namespaces, unless one is named. `labels` and `fields` are selectors."""
        answer = self.request(
            "GET", self.path(kind, None, namespace), labelSelector=labels, fieldSelector=fields
        )
        return answer["items"] or []

    def patch(
        self,
        kind: str,
        name: str,
        patch: Manifest | builtins.list[Manifest],
        namespace: str = "default",
        subresource: str = "",
    ) -> Manifest:
        """A dictionary is a merge patch, and a list is a JSON patch."""
        path = f"{self.path(kind, name, namespace)}/{subresource}".rstrip("/")
        style = "merge" if isinstance(patch, dict) else "json"
        return self.request("PATCH", path, patch, f"application/{style}-patch+json")

    def delete(
        self,
        kind: str,
        name: str | None = None,
        namespace: str = "default",
        grace_seconds: int | None = None,
        uid: str | None = None,
    ) -> None:
        """With no name, all of that kind in the namespace. An object that is already gone is no error."""
        options = {
            "gracePeriodSeconds": grace_seconds,
            "preconditions": {"uid": uid},
            "propagationPolicy": "Background",
        }
        try:
            self.request("DELETE", self.path(kind, name, namespace), options)
        except ApiError as error:
            if error.status != 404:
                raise

    def watch(
        self, kind: str, namespace: str | None = None, fields: str = ""
    ) -> Iterator[tuple[str, Manifest]]:
        """Every object as ADDED, then every change, until `close`. After a break it catches up by listing."""
        known: dict[str, Manifest] = {}
        while not self._closed:
            with suppress(ApiError, urllib3.exceptions.HTTPError):
                path = self.path(kind, None, namespace)
                listed = self.request("GET", path, fieldSelector=fields)
                before, known = known, {item["metadata"]["uid"]: item for item in listed["items"] or []}
                yield from (("DELETED", item) for uid, item in before.items() if uid not in known)
                yield from (("ADDED", item) for item in known.values())
                for change, item in self._changes(path, fields, listed["metadata"]["resourceVersion"]):
                    known[item["metadata"]["uid"]] = item
                    if change == "DELETED":
                        del known[item["metadata"]["uid"]]
                    yield change, item
            time.sleep(0.2)

    def _changes(self, path: str, fields: str, version: str) -> Iterator[tuple[str, Manifest]]:
        query = {"watch": "true", "fieldSelector": fields, "resourceVersion": version}
        with self._send("GET", path, query, {}, timeout=None, preload_content=False) as response:
            for line in response:
                event = msgspec.json.decode(line)
                if event["type"] == "ERROR":
                    return
                yield event["type"], event["object"]

    def ready(self) -> bool:
        with suppress(ApiError):
            return self._send("GET", "/readyz", {}, {}, timeout=5).status == 200
        return False

    def path(self, kind: str, name: str | None = None, namespace: str | None = None) -> str:
        if kind not in self._resources:
            self._discover()
        if kind not in self._resources:
            raise ApiError(404, f"the API server does not serve the kind {kind}")
        prefix, plural, namespaced = self._resources[kind]
        scope = f"/namespaces/{namespace}" if namespaced and namespace else ""
        return f"{prefix}{scope}/{plural}" + (f"/{name}" if name else "")

    def request(
        self, method: str, path: str, body: object = None, content: str = "application/json", /, **query: str
    ) -> Manifest:
        encoded = None if body is None else msgspec.json.encode(body)
        response = self._send(method, path, query, {"Content-Type": content}, body=encoded, timeout=120)
        return msgspec.json.decode(response.data, type=Manifest)

    def _discover(self) -> None:
        for root in ("/api", "/apis"):
            answer = self._send("GET", root, {}, {"Accept": _DISCOVERY}, timeout=120).json()
            for group in answer["items"]:
                for version in group["versions"]:
                    parts = (root, group["metadata"].get("name"), version["version"])
                    prefix = "/".join(filter(None, parts))
                    for found in version.get("resources", ()):
                        resource = _Resource(prefix, found["resource"], found["scope"] == "Namespaced")
                        self._resources.setdefault(found["responseKind"]["kind"], resource)

    def _send(
        self, method: str, path: str, query: dict[str, str], headers: dict[str, str], **options: Any
    ) -> urllib3.BaseHTTPResponse:
        headers["Authorization"] = f"Bearer {self.token}"
        url = f"{path}?{urlencode(query)}" if query else path
        try:
            response = self._pool.urlopen(method, url, headers=headers, **options)
        except urllib3.exceptions.HTTPError as error:
            raise ApiError(0, f"{method} {path}: {error}") from None
        if response.status >= 400:
            message = response.data.decode(errors="replace")
            with suppress(ValueError, KeyError):
                message = json.loads(message)["message"]
            raise ApiError(response.status, message)
        return response
