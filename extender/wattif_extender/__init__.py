"""Serves the runtime to kube-scheduler over HTTP, and to anyone over gRPC."""
