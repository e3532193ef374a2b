"""Plugins that the extender's tests load as a user's file."""

import numpy as np

from wattif import FilterPlugin, Reads, ScorePlugin


class NotReserved(FilterPlugin):
    reads = Reads.NODE

    def filter(self, pod, nodes):
        return nodes.label("reserved") == ""


class Faulty(FilterPlugin, ScorePlugin):
    """Fails in the way that the pod's `fault` label asks for."""

    def filter(self, pod, nodes):
        return self._answer(pod, np.ones(len(nodes), bool))

    def score(self, pod, nodes):
        return self._answer(pod, np.zeros(len(nodes)))

    def _answer(self, pod, good):
        if pod.labels.get("fault") == "raise":
            raise RuntimeError("on purpose")
        return good[1:] if pod.labels.get("fault") == "short" else good
