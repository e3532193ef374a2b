"""The scheduler cache: an in-memory copy of the cluster, in the form that decisions read fastest."""
