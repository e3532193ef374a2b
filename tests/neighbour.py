"""A cluster in which one tenant makes large objects, and what its neighbour's small pods then go through."""

from itertools import count

from tests import builders
from tests.extender.cache import informer_of, show
from tests.large_objects import NAMESPACE
from tests.runtime.admission.world import PROFILE, World, queue
from wattif.api import keys
from wattif.api.objects import Service
from wattif.api.pod import Pod
from wattif.api.selector import Selector
from wattif.api.types.kinds import parse_object
from wattif.framework.runtime import Framework


def node(index, **labels):
    taints = [{"key": "example.com/slow", "effect": "PreferNoSchedule"}]
    return builders.node_manifest(f"node-{index}", 64, "256Gi", labels=labels, taints=taints)


def running(nodes):
    """Five pods on each node, with labels of their own, as a StatefulSet's have."""
    for index in range(5 * nodes):
        labels = {"app": "web", "index": str(index)}
        yield builders.pod_manifest(f"web-{index}", labels=labels, nodeName=f"node-{index % nodes}")


class Operator:
    """Admission, with its reports."""

    def __init__(self, nodes):
        self.world = World(
            queue("tenant"),
            queue("neighbour", deserved={"cpu": "64"}),
            *(parse_object(node(i)) for i in range(nodes)),
        )
        self._serials = count()
        self.see(running(nodes))

    def see(self, manifests):
        world = self.world
        for item in map(parse_object, manifests):
            if isinstance(item, Pod):
                world.pods[item.name] = item
                world.update(item.name)
            else:
                world.admission.put(item, world.now)
        self._cycle()

    def _cycle(self):
        self.world.now += 1
        self.world.cycle()
        self.world.admission.group_reports(self.world.now)
        self.world.admission.queue_reports(self.world.now)

    def small_pod(self):
        """A pod of a new shape starts and ends, after a Service has changed."""
        world, name = self.world, f"small-{next(self._serials)}"
        world.admission.put(Service("default", name, Selector.of({"app": name})), world.now)
        world.submit(name, gpu=0, queue="neighbour", labels={"app": name}, cycle=False)
        self._cycle()
        assert name in world.running, world.report(name).message
        world.delete(name)

    def reclaim(self):
        """The neighbour takes back the node that the large pods are on."""
        world, on_first = self.world, {"nodeSelector": {keys.HOSTNAME: "node-0"}}
        world.submit("borrower", gpu=0, cpu=50, queue="tenant", namespace=NAMESPACE, nodeName="node-0")
        world.now += 60
        world.submit("owner", gpu=0, cpu=50, queue="neighbour", **on_first)
        self._cycle()

    def change_node(self):
        self.see([node(1, version=str(next(self._serials)))])


class Extender:
    def __init__(self, nodes):
        self.informer = informer_of(*map(node, range(nodes)), *running(nodes))
        self._framework = Framework(self.informer.cluster, PROFILE.out_of_tree())
        self._serials = count()

    def see(self, manifests):
        for manifest in manifests:
            if manifest["kind"] in ("Node", "Pod", "PodGroup"):
                item = show(self.informer, manifest)
                if isinstance(item, Pod) and not item.node_name:
                    self._decide(item)

    def _decide(self, pod):
        return self._framework.totals(pod, self._framework.feasible(pod))

    def small_pod(self):
        name = f"small-{next(self._serials)}"
        assert len(self._decide(builders.pod(name, labels={"app": name, keys.QUEUE: "neighbour"})))

    def change_node(self):
        self.see([node(1, version=str(next(self._serials)))])

    def reclaim(self):
        """The extender has no part in it."""
