from tests.builders import pod
from wattif.versions import as_seen_by


def test_pod_level_resources_count_from_1_34():
    sized = pod("p", overhead={"cpu": "1m"}, resources={"requests": {"cpu": 3}})
    assert as_seen_by(sized, 34).requests["cpu"] == 3001
    assert as_seen_by(sized, 33).shape == pod("p", overhead={"cpu": "1m"}).shape
