"""The labels and annotations that settle a pod's place in line."""

from wattif.api import keys
from wattif.api.types import pods

OWN_QUEUE_LABELS = (keys.QUEUE, keys.POD_GROUP)
"""These opt a pod in. Other schedulers' keys count only on pods that are ours already."""
QUEUE_ANNOTATIONS = (pods.VOLCANO_QUEUE, pods.VOLCANO_GROUP)
MARKS = (keys.PLANNED_NODE, keys.ADMITTED)

FIXED_LABELS = (*OWN_QUEUE_LABELS, pods.COSCHEDULING_GROUP, pods.KUEUE_QUEUE, pods.KUEUE_GROUP)
FIXED_ANNOTATIONS = (*QUEUE_ANNOTATIONS, *MARKS, keys.MIN_MEMBER, pods.KUEUE_GROUP_SIZE)
