"""What Kubernetes' own controllers do about a pod that is evicted, as far as the pod's owner kind tells."""

from wattif.api.pod import Pod

JOB = "Job"
FIRST_JOB_BACKOFF_SECONDS = 10
MAX_JOB_BACKOFF_SECONDS = 600
_SERVICES = ("ReplicaSet", "ReplicationController", "StatefulSet")


def job_backoff_seconds(failures: int) -> int:
    """How long after its latest failure a Job creates pods again.

    An evicted pod is a failure here, even if the Job's `podFailurePolicy` ignores it.
    """
    if failures <= 0:
        return 0
    return min(FIRST_JOB_BACKOFF_SECONDS << min(failures - 1, 16), MAX_JOB_BACKOFF_SECONDS)


def is_always_replaced(pod: Pod) -> bool:
    """Whether its owner makes it again however it ended, so that `Succeeded` doesn't mean done."""
    return pod.owner_kind in _SERVICES
