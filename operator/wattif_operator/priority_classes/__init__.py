"""Changing the value of a PriorityClass safely. `controllers/priority_classes.py` says when."""
