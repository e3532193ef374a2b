"""The plugin runtime. These names are its public API; the modules behind them are not."""

from wattif.errors import InputError, PluginError, WattifError
from wattif.model.node import Node
from wattif.model.pod import Pod
from wattif.nodes import Nodes
from wattif.plugin import FilterPlugin, Mask, Reads, Refusal, ScorePlugin, Scores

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
    "ScorePlugin",
    "Scores",
    "WattifError",
]
