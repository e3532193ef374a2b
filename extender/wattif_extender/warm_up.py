"""Runs the plugins on a made-up pod at start-up, so that no real pod waits seconds for Numba to compile."""

from wattif.api import keys
from wattif.api.frozen import FrozenMap
from wattif.api.node import Node
from wattif.api.pod import Pod, container_shape
from wattif.api.resources import CPU, MEMORY, PODS
from wattif.cache.cluster import Cluster
from wattif.config import Config
from wattif.config.built_in import built_in_part
from wattif.framework.runtime import Framework


def warm_up(config: Config) -> None:
    """Runs only wattif's built-in plugins, since a user's may have side effects, such as a remote call."""
    room = FrozenMap({CPU: 4000, MEMORY: 2**32, PODS: 10})
    shape = container_shape({CPU: 1000})
    for profile in (profile.out_of_tree() for profile in config.profiles.values()):
        cluster = Cluster([Node("node", room, annotations=FrozenMap({keys.CPU_WATTS: "1,2"}))])
        framework = Framework(cluster, built_in_part(profile))
        pod = Pod("pod", "pod", shape)
        for uid in ("first", "second"):  # The second round compiles the code that updates cached results.
            cluster.hold(Pod(uid, uid, shape), "node")
            framework.totals(pod, framework.feasible(pod))
