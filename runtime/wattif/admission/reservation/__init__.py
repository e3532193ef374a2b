"""Room that is held for a workload that has waited too long, and its use by short ones meanwhile."""
