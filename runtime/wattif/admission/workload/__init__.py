"""A workload, which is a gang or a lone pod: its members, its pod sets and its state."""
