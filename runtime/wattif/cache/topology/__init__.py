"""Indexes of the cluster for affinity and spreading: each node's domains, and which pods are in them."""
