"""Lets a Python function choose each pod's node, for `Simulation(choose_node=...)`.

The function becomes a score plugin that outweighs all the others, so admission obeys it too.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from wattif.api.node import Node
from wattif.api.pod import Pod
from wattif.cache.nodes import Nodes
from wattif.config import Config
from wattif.errors import PluginError
from wattif.framework.calls import SCORE_LIMIT
from wattif.framework.interface import ScorePlugin, Scores

ChooseNode = Callable[[Pod, Nodes], Node | str | None]
_WEIGHT = 10**6


class NodeChoice(ScorePlugin):
    def __init__(self, choose: ChooseNode) -> None:
        super().__init__()
        self._choose = choose

    @property
    def name(self) -> str:
        return "choose_node"

    def score(self, pod: Pod, nodes: Nodes) -> Scores:
        scores = np.zeros(len(nodes), np.int64)
        if (chosen := self._choose(pod, nodes)) is not None:
            name, names = chosen.name if isinstance(chosen, Node) else chosen, nodes.names
            if name not in names:
                raise PluginError(self.name, f"{name!r} is not among the nodes that {pod.name} fits on")
            scores[names.index(name)] = SCORE_LIMIT
        return scores


def with_node_choice(config: Config, choose: ChooseNode) -> Config:
    choice = NodeChoice(choose), _WEIGHT
    profiles = {
        name: replace(item, scorers=(*item.scorers, choice)) for name, item in config.profiles.items()
    }
    return replace(config, profiles=profiles)
