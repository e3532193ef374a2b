"""Every decision about queued pods. The operator and replay feed it events and carry out its actions."""

from wattif.admission.actions import (
    Actions,
    Cause,
    ClassChange,
    Eviction,
    GroupReport,
    NewGroup,
    Plan,
    QueueReport,
    Reason,
)
from wattif.admission.admission import Admission
from wattif.admission.policy import CheckPlugin, Moment, OrderPlugin, Standing, Wait, WaitingGroup
from wattif.admission.rules import (
    ORIGINAL_VALUE,
    class_of,
    original_value,
    queue_of,
    queue_problem,
    queue_warning,
    submission_problem,
)

__all__ = [
    "ORIGINAL_VALUE",
    "Actions",
    "Admission",
    "Cause",
    "CheckPlugin",
    "ClassChange",
    "Eviction",
    "GroupReport",
    "Moment",
    "NewGroup",
    "OrderPlugin",
    "Plan",
    "QueueReport",
    "Reason",
    "Standing",
    "Wait",
    "WaitingGroup",
    "class_of",
    "original_value",
    "queue_of",
    "queue_problem",
    "queue_warning",
    "submission_problem",
]
