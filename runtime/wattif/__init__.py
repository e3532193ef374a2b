"""The plugin runtime. These names are its public API; the modules behind them are not."""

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
