"""wattif's counterpart of kube-scheduler's framework: runs a profile's plugins to choose a pod's node.

It knows plugins only by the base classes in `interface`. `decision` is the plain algorithm, and
`runtime` gives the same answers from a cache.
"""
