"""The runtime: the scheduling and admission decisions that the extender, operator and simulator share.

It has no network and no clock, so the same code decides in a cluster and in a replay. The names
here are the public API for plugins; the modules behind them may change.
"""

from wattif.api.node import Node
from wattif.api.pod import Pod
from wattif.cache.nodes import Nodes
from wattif.errors import InputError, PluginError, WattifError
from wattif.framework.interface import FilterPlugin, Mask, Reads, Refusal, RoomFilter, ScorePlugin, Scores

__all__ = [
    "FilterPlugin",
    "InputError",
    "Mask",
    "Node",
    "Nodes",
    "PluginError",
    "Pod",
    "Reads",
    "Refusal",
    "RoomFilter",
    "ScorePlugin",
    "Scores",
    "WattifError",
]
