"""The parts of `wattif calibrate` that talk to Prometheus, to the cluster and to the user."""
