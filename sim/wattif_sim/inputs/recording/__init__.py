"""Reads a file that `wattif record` wrote, as nodes, objects and jobs."""
