"""The parts of a cluster that decide where pods go: the API server, kube-scheduler and wattif's operator."""
