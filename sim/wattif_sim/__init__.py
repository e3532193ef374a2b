"""Replays a workload through the runtime on a virtual clock."""
