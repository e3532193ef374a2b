"""The built-in plugins. They use the same base classes as anyone else's.

A config finds a plugin by its file: the class `NodePorts` must be in `node_ports.py`.
"""
