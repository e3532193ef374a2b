"""A profile: the plugins, in order and with weights, that one scheduler name stands for."""

from dataclasses import dataclass

from wattif.plugin import FilterPlugin, Plugin, ScorePlugin


@dataclass(frozen=True, eq=False)
class Profile:
    name: str
    filters: tuple[FilterPlugin, ...] = ()
    scorers: tuple[tuple[ScorePlugin, int], ...] = ()
    """Each score plugin with its weight."""
    policies: tuple[Plugin, ...] = ()
    """Enabled plugins that neither filter nor score, such as admission's ordering and checks."""
    preempts: bool = True
    """Whether DefaultPreemption is enabled."""
    percentage_of_nodes_to_score: int = 100
