"""Queues: their tree, and the usage, share, capability, penalty and time windows of each.

What follows when a Queue is created, edited or deleted is in `events/queues.py`.
"""
