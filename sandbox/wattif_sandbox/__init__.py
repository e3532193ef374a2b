"""`wattif sandbox`: a real Kubernetes control plane on loopback, with wattif's chart installed.

It needs no container engine. `kubelet` only pretends to run users' pods, while `pod_runner` really runs
wattif's own, as local processes. `session` puts it all together, and the live tests use the same parts.
"""
