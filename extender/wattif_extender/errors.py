"""The ways in which a well-formed request can fail, other than in a plugin.

kube-scheduler copies the error's message to the pod, so it is written for the pod's owner.
"""

from wattif.errors import WattifError


class NotReadyError(WattifError):
    """The informer cache doesn't yet have what the answer needs. The request can be retried."""


class BindError(WattifError):
    """The pod was not bound."""


class GangIncompleteError(BindError):
    """Too few of the pod's gang were given a node in time."""
