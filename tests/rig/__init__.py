"""The real control plane, for live tests and benchmarks."""

from tests.rig.plane import Rig, http_get
from tests.rig.sandbox import Sandbox
from wattif_kube import ApiError, BlockingClient
from wattif_sandbox.ports import claim_port
from wattif_sandbox.waiting import wait_for

__all__ = ["ApiError", "BlockingClient", "Rig", "Sandbox", "claim_port", "http_get", "wait_for"]
