"""The extender's limits on sizes and times. The config that `render` writes depends on some of them."""

MAX_BODY_BYTES = 128 * 2**20
"""Enough for a request with 5,000 whole Nodes of 26 KB each."""
MAX_PART_BYTES = 8 * 2**20
"""For one pod, one node or the list of node names, which take many times their size once decoded."""

GANG_TIMEOUT_SECONDS = 60.0
"""How long a gang's binds wait for one more member, if the gang has no PodGroup."""
MAX_HOLD_SECONDS = 240.0
"""The longest that a bind waits for its gang, however steadily the members arrive."""
BIND_SECONDS = 20.0
"""For making one binding, with its retries."""
BIND_HTTP_TIMEOUT = "5m"
"""kube-scheduler abandons a bind after this long. It must exceed MAX_HOLD_SECONDS plus BIND_SECONDS."""
