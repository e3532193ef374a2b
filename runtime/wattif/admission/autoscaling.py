"""Asks a node autoscaler for nodes.

Autoscalers ignore gated pods, so the first few workloads that lack only room lose their gate without being
admitted. The extender then refuses their pods, which an autoscaler sees as unschedulable.
"""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from wattif.admission.actions import Outbox
from wattif.admission.pending.order import PendingOrder
from wattif.admission.pending.queue import PendingQueue
from wattif.admission.pending.quota_check import QuotaCheck
from wattif.admission.placement.placer import Placer
from wattif.admission.queues.quota import over_capability
from wattif.admission.queues.state import QueueState
from wattif.admission.queues.tree import QueueTree
from wattif.admission.workload.workload import Workload
from wattif.api.resources import add_amounts
from wattif.errors import PluginError

MIN_SHOWN, MAX_SHOWN = 5, 64
"""One workload is shown for each node, within these bounds, so that a large cluster grows in proportion."""


@dataclass(eq=False)
class NodeRequests:
    placer: Placer
    queues: QueueTree
    pending: PendingQueue
    order: PendingOrder
    quota: QuotaCheck
    on_plugin_error: Callable[[Workload, PluginError, float], None]
    outbox: Outbox

    def run(self, now: float) -> None:
        subqueues = [each for each in self.pending.subqueues() if each.queue.spec.request_nodes]
        limit = min(MAX_SHOWN, max(MIN_SHOWN, len(self.placer.cluster.nodes)))
        shown: Counter[Hashable] = Counter()
        asked: dict[QueueState, dict[str, int]] = {}
        for workload in self.order.sorted(subqueues, now, limit):
            entry = self.pending.entries.get(workload)
            if entry is None or self.queues.closure(workload.queue, now) is not None:
                continue
            gang = entry.subqueue.gang
            capped = [each for each in workload.queue.chain if each.spec.capability]
            if any(over_capability(each, gang.quota, asked.get(each)) for each in capped):
                continue
            try:
                possible = self.placer.could_ever_fit(gang)
            except PluginError as error:
                self.on_plugin_error(workload, error, now)
                continue
            if possible and shown[True] == limit:
                return
            # Those that need a kind of node that isn't there, and may never be, are counted apart, by what
            # they need, so that they can't crowd out the others.
            shape = gang.pod_sets[0].shape
            kind = possible or (shape.requests, shape.node_requirements, len(gang.pods))
            if shown[kind] == limit or self.quota.excess(entry, now):
                continue
            shown[kind] += 1
            for each in capped if possible else ():
                add_amounts(asked.setdefault(each, {}), gang.quota)
            self._ungate(workload)

    def _ungate(self, workload: Workload) -> None:
        for member in workload.ready:
            if not member.ungated:
                member.ungated = True
                self.outbox.actions.plans[member.pod.uid] = member.waiting_plan()
