"""Kubernetes objects as they are written, reduced to what scheduling reads, and turned into the model."""
