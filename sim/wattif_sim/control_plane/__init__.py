"""The parts of a cluster that decide where pods go: kube-scheduler and wattif's operator, simulated."""
