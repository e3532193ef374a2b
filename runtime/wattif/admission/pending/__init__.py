"""The workloads that are ready to be admitted: their order, and what may keep each from its turn."""
