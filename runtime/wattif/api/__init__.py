"""Typed, immutable values for the Kubernetes objects that decisions read."""
