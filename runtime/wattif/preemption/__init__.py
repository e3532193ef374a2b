"""kube-scheduler's DefaultPreemption, which evicts for plain pods. `admission` evicts for queued ones."""

from wattif.preemption.choice import Preemption, awaits_victims, candidates, find_preemption, may_preempt

__all__ = ["Preemption", "awaits_victims", "candidates", "find_preemption", "may_preempt"]
