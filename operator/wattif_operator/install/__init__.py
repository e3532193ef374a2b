"""What the operator puts in a cluster for itself: its CRDs, its webhook and the default Queue."""
