"""Talks to the API server: lists and watches into the runtime's model, writes, Leases and probes."""

from wattif_kube.blocking import BlockingClient
from wattif_kube.client import ApiError, Client, Manifest, api_path
from wattif_kube.informer import InformerCache
from wattif_kube.lease import Election, LeaseLostError
from wattif_kube.watch import Event, Watch

__all__ = [
    "ApiError",
    "BlockingClient",
    "Client",
    "Election",
    "Event",
    "InformerCache",
    "LeaseLostError",
    "Manifest",
    "Watch",
    "api_path",
]
