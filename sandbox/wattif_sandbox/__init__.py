"""A real Kubernetes control plane on loopback, with stand-ins for what needs a container engine."""
