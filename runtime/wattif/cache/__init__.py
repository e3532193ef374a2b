"""The cluster as decisions see it: nodes, the pods that take or hold room on them, and trials."""
