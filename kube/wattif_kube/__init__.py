"""Talks to the Kubernetes API server on behalf of the extender, the operator and the commands."""
