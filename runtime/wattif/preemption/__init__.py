"""kube-scheduler's DefaultPreemption, which evicts pods to make room for a plain (unqueued) pod.

Start reading at `choice`. Evictions for queued pods are decided in `wattif.admission` instead.
"""

from wattif.preemption.choice import Preemption, awaits_victims, candidates, find_preemption, may_preempt

__all__ = ["Preemption", "awaits_victims", "candidates", "find_preemption", "may_preempt"]
