"""The Prometheus metrics that the operator serves."""
