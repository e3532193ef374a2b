"""A profile: the plugins, in order and with weights, that one scheduler name stands for."""

from dataclasses import dataclass, replace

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
    """0 is kube-scheduler's own rule, which scores a smaller share of a larger cluster."""

    def out_of_tree(self) -> "Profile":
        """The part that the extender runs. kube-scheduler runs the rest."""
        return replace(
            self,
            filters=tuple(plugin for plugin in self.filters if not plugin.in_tree),
            scorers=tuple((plugin, weight) for plugin, weight in self.scorers if not plugin.in_tree),
        )
