"""Numbers the topology domains of a node label, such as its zones, so that sums by domain are arrays."""

from typing import NamedTuple

import numpy as np

from wattif.cache.cluster import Cluster
from wattif.cache.tables import Ints, Mask


class Domains(NamedTuple):
    ids: Ints
    """Each row's domain. A node without the label is in domain 0, with those whose value is empty."""
    present: Mask
    """Whether each row has the label."""
    id_of: dict[str, int]


def domains(cluster: Cluster, key: str) -> Domains:
    def number() -> Domains:
        id_of = {"": 0}
        ids = [id_of.setdefault(node.labels.get(key, ""), len(id_of)) for node in cluster.nodes]
        present = [key in node.labels for node in cluster.nodes]
        return Domains(np.array(ids, np.int64), np.array(present, np.bool_), id_of)

    # A pod may name thousands of keys that no node has, and they all share one answer.
    return cluster.memo((Domains, key if key in label_keys(cluster) else None), number)


def label_keys(cluster: Cluster) -> set[str]:
    """The keys that any node has."""
    return cluster.memo(label_keys, lambda: set().union(*(node.labels for node in cluster.nodes)))
