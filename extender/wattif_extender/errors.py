"""Why a well-formed request can fail, besides a plugin. kube-scheduler shows the message on the pod."""

from wattif.errors import WattifError


class NotReadyError(WattifError):
    """The cache lacks what the answer needs. Asking again later will help."""


class BindError(WattifError):
    """The pod was not bound."""


class GangIncompleteError(BindError):
    """Too few of the pod's gang were given a node in time."""
