"""Kubernetes' workload controllers, which turn manifests into pods as the replay goes."""
