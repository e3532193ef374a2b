"""Queued pods in a replay: what the operator and its webhook do in a cluster."""
