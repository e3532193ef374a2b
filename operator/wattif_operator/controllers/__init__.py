"""The leader's kopf controllers, one module for each resource. `controller.py` says how they all work."""
