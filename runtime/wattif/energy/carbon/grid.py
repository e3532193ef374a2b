"""The carbon intensity series of every region, and which of them applies to a node."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from wattif.api.node import Node
from wattif.energy.carbon.series import Series

ANY_REGION = "default"
"""The key of the series for nodes whose region has none of its own."""
REGION_LABEL = "topology.kubernetes.io/region"


@dataclass(frozen=True)
class Grid:
    series: Mapping[str, Series] = field(default_factory=dict)
    region_label: str = REGION_LABEL

    def region_of(self, node: Node) -> str | None:
        """The key of the node's series, if it has one."""
        return self.serving(node.labels.get(self.region_label, ANY_REGION))

    def serving(self, region: str) -> str | None:
        return next((key for key in (region, ANY_REGION) if key in self.series), None)
