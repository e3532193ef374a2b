"""The cluster autoscaler: adds nodes for unschedulable pods, and removes the nodes that aren't needed."""
