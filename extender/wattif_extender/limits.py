"""The sizes and times that the extender promises to stay within."""

MAX_BODY_BYTES = 128 * 2**20
"""5,000 whole Nodes of 26 KB each."""
MAX_PART_BYTES = 8 * 2**20
"""For one pod, or the list of names. Decoded, these take many times their size."""

GANG_TIMEOUT_SECONDS = 60.0
"""How long held binds wait for one more member, where no PodGroup says."""
MAX_HOLD_SECONDS = 240.0
BIND_SECONDS = 20.0
"""For making one binding, with its retries."""
BIND_HTTP_TIMEOUT = "5m"
"""kube-scheduler gives a pod's room away after this long, so a hold and its binding must end well before."""
