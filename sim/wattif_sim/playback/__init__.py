"""Plays what the inputs say happened in the cluster: node events, and the events of a recording."""
