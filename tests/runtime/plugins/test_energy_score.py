import pytest

from tests.builders import node, pod
from tests.runtime.profiles import profile
from wattif import Reads, ScorePlugin
from wattif.cache.cluster import Cluster
from wattif.framework.decision import decide
from wattif.framework.profile import Profile
from wattif.framework.runtime import Framework
from wattif.plugins.energy_score import EnergyScore


def labelled(*labels):
    return Cluster(
        node(f"n{index}", labels={"energy-score": label} if label else {})
        for index, label in enumerate(labels)
    )


def test_weighted_scores_add_to_the_other_plugins_total():
    class Others(ScorePlugin):
        reads = Reads.NODE

        def score(self, pod, nodes):
            return [60, 80, 85]

    cluster = labelled("90", "70", "40")
    both = Profile("both", scorers=((Others(), 1), (EnergyScore(EnergyScore.Args(0.5)), 2)))
    scores = decide(cluster, both, pod("p")).scores.values()
    assert [item["EnergyScore"] / 2 for item in scores] == [45, 35, 20]
    assert [sum(item.values()) for item in scores] == [150, 150, 125]
    assert Framework(cluster, both).select(pod("p")) == "n0"


@pytest.mark.parametrize(
    ("label", "multiplier", "score"),
    [
        ("90", 1, 90),
        ("90", 2.5, 225),
        ("33.9", 1, 33),
        ("45", 0.5, 22),
        ("5", -0.5, -2),
        ("1e300", 1e300, 10**9),
    ]
    + [(label, 1, 0) for label in (None, "high", "NaN", "Inf", "1_0")],
)
def test_the_score_is_the_truncated_product(label, multiplier, score):
    chosen = profile({"EnergyScore": 1}, EnergyScore={"weightMultiplier": multiplier})
    assert decide(labelled(label), chosen, pod("p")).scores["n0"]["EnergyScore"] == score
