"""Everything that talks to the API server: the client, watches, the informer cache and leader election.

It also has what each of wattif's servers needs in a cluster: probes, retry timing and the choice of a proxy.
"""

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
