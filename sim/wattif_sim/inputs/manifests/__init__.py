"""Reads files of Kubernetes objects, and of the simulator's own kinds. `reader.py` is the way in."""
