"""The annotations that only the simulator reads: when an object is created, and its pods' load."""

SUBMIT_AT = "wattif.dev/submit-at"
"""A duration after time 0, in place of `creationTimestamp`."""

LOAD = {"cpu": "wattif.dev/cpu-load", "memory": "wattif.dev/memory-load"}
"""Steps that repeat, as `4m=1,6m=4`: for 4 minutes the pods together use one pod's request, then four."""

USAGE = {"cpu": "wattif.dev/cpu-usage", "memory": "wattif.dev/memory-usage"}
"""The share of its request that each pod uses, however many there are, as `0.5`."""
