import pytest

from tests.builders import node, pod
from tests.runtime.profiles import config_document
from wattif.api.versions import as_seen_by
from wattif.cache.cluster import Cluster
from wattif.config import parse_config
from wattif.explanation import explain


def test_pod_level_resources_count_from_1_34():
    sized = pod("p", overhead={"cpu": "1m"}, resources={"requests": {"cpu": 3}})
    assert as_seen_by(sized, 34).requests["cpu"] == 3001
    assert as_seen_by(sized, 33).shape == pod("p", overhead={"cpu": "1m"}).shape


@pytest.mark.parametrize(("version", "selected"), [("1.33", "a"), ("1.34", None)])
def test_an_explanation_reads_the_pod_and_its_neighbours_as_that_version_does(version, selected):
    whole_node = {"resources": {"requests": {"cpu": 4}}}
    cluster = Cluster([node("a", cpu=4)])
    cluster.place(pod("resident", **whole_node), "a")
    config = parse_config(config_document(), kube_version=version)
    assert explain(cluster, config, pod("p", **whole_node)).selected == selected
