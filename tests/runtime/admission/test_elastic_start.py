"""Which members of a gang start first, and where, if it has more than `minMember`."""

import pytest

from tests import builders
from tests.runtime.admission.world import World, gpu_nodes
from wattif.api import keys

ZONE = "topology.kubernetes.io/zone"


def near(key, **labels):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": labels}}
    return {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


@pytest.mark.parametrize("min_member", [1, 2, 3, 4])
def test_a_leader_that_is_created_last_is_among_the_first_to_start(min_member):
    world = World(*gpu_nodes(8))
    world.group("team", min_member)
    world.submit("worker", members=3, group="team", affinity=near(keys.HOSTNAME, role="middle"))
    world.wait(5)
    leader = near(keys.HOSTNAME, role="root")
    world.submit("middle", group="team", labels={"role": "middle"}, affinity=leader)
    world.wait(5)
    assert world.running == []
    world.submit("root", group="team", labels={"role": "root"})
    assert world.running == ["middle", "root", "worker-0", "worker-1", "worker-2"]


@pytest.mark.parametrize("min_member", [1, 2])
@pytest.mark.parametrize(("members", "running"), [(4, 4), (7, 4)])
def test_a_gang_takes_the_zone_with_room_for_the_most_members(min_member, members, running):
    zones = enumerate("aabbbcccc")
    world = World(*(builders.node(f"{zone}{i}", gpu=8, labels={ZONE: zone}) for i, zone in zones))
    world.group("ring", min_member)
    world.submit("ring", gpu=8, members=members, group="ring", labels={"a": "b"}, affinity=near(ZONE, a="b"))
    assert [world.pods[name].node_name[0] for name in world.running] == ["c"] * running
