"""Eviction on behalf of queued workloads. `policy` says who may evict whom.

Preemption on behalf of plain pods is kube-scheduler's own, and is modelled in `wattif.preemption`.
"""
