"""The simulated operator, which handles queued pods as wattif's operator and webhook do in a cluster."""
