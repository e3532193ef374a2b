"""Queues: their tree, and the usage, share, capability, penalty and time windows of each."""
