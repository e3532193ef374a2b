"""Finds out whether a ResourceQuota is why a gang has too few pods. It says so, and ends a deadlock.

A gated pod counts against its namespace's quotas like any other. Admission knows nothing of those, and to it
the pods that are deleted here are deleted like any others. So nothing is watched: quotas, pods and Jobs are
read only for a namespace where a gang stays short.
"""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from wattif.admission.reason import Reason
from wattif.admission.reports import GroupReport
from wattif.api.owners import JOB
from wattif.api.pod import Pod
from wattif.errors import InputError
from wattif_kube import ApiError, Client, Manifest, api_path
from wattif_operator.objects import ObjectRef, path_of
from wattif_operator.pods import writes
from wattif_operator.quotas.deadlock import ShortGang, charge_in, room_in, way_out
from wattif_operator.status.events import EventRecorder
from wattif_operator.work_queue import WorkQueue

logger = logging.getLogger(__name__)

YIELDED = "YieldedQuota"
LOOK_SECONDS = 2.0, 30.0
"""The least and the most time between two looks at a namespace. It grows while nothing changes there."""
STUCK_SECONDS = 8
"""How long the same gangs must stay blocked before pods are deleted, as a quota's status lags."""
MAX_GANGS = 32
"""In one namespace, only the oldest are looked at."""
_LANE = "resource quotas"


@dataclass
class _Namespace:
    short: dict[str, GroupReport] = field(default_factory=dict)
    """By the PodGroup's UID."""
    changed_at: float = 0
    looked_at: float = -math.inf
    causes: dict[str, str] = field(default_factory=dict)
    blocked: dict[str, int] = field(default_factory=dict)
    """How many pods each blocked gang had at the last look."""
    blocked_since: float = math.inf


class ShortGangs:
    def __init__(self, client: Client, work_queue: WorkQueue) -> None:
        self._client = client
        self._work_queue = work_queue
        self._events = EventRecorder(client, work_queue)
        self._namespaces: dict[str, _Namespace] = {}

    def follow(self, reports: Sequence[GroupReport], now: float) -> None:
        short: defaultdict[str, dict[str, GroupReport]] = defaultdict(dict)
        for report in reports:
            if report.reason is Reason.TOO_FEW and report.group and report.waiting and _lacking(report) > 0:
                short[report.group.namespace][report.group.uid] = report
        self._namespaces = {name: self._namespaces.get(name) or _Namespace(looked_at=now) for name in short}
        for name, state in self._namespaces.items():
            if short[name].keys() != state.short.keys():
                state.changed_at = now
            state.short = short[name]
            pause = min(max(LOOK_SECONDS[0], (now - state.changed_at) / 4), LOOK_SECONDS[1])
            if now >= state.looked_at + pause:
                state.looked_at = now
                self._work_queue.submit(f"quotas/{name}", partial(self._look, name, state), lane=_LANE)

    def cause(self, report: GroupReport) -> str:
        """What to add to the group's message, if anything."""
        state = report.group and self._namespaces.get(report.group.namespace)
        if not (state and report.group and report.group.uid in state.short):
            return ""
        return state.causes.get(report.group.uid, "")

    async def _look(self, namespace: str, state: _Namespace) -> None:
        """A failure needs no retry, since the next look is due soon."""
        try:
            await self._explain_and_unblock(namespace, state)
        except (ApiError, InputError) as error:
            logger.warning("cannot tell whether a ResourceQuota blocks gangs in %s: %s", namespace, error)

    async def _explain_and_unblock(self, namespace: str, state: _Namespace) -> None:
        quotas = (await self._client.get(api_path("v1", "resourcequotas", namespace)))["items"] or []
        room, blocked, causes = room_in(quotas), {}, {}
        oldest = sorted(state.short.items(), key=lambda item: item[1].waiting[0].created)[:MAX_GANGS]
        for uid, report in oldest if quotas else ():
            pod = await self._client.find(path_of("Pod", report.waiting[0].name, namespace))
            charge = charge_in(quotas, pod) if pod else {}
            gang = ShortGang(report.waiting[0].group, report.waiting, _lacking(report), charge)
            if pod and (key := gang.blocked_by(room)):
                blocked[uid] = gang, pod
                causes[uid] = f", and the ResourceQuota {key[0]} has too little {key[1]} left for another"
        sizes, now = {uid: len(gang.waiting) for uid, (gang, _) in blocked.items()}, time.monotonic()
        if sizes != state.blocked:
            state.blocked, state.blocked_since = sizes, now
        state.causes = causes
        if len(blocked) > 1 and now >= state.blocked_since + STUCK_SECONDS:
            gangs = [replace(gang, job=await self._job_of(gang, pod)) for gang, pod in blocked.values()]
            if found := way_out(gangs, room):
                state.blocked = {}
                await self._yield_to(*found, namespace)

    async def _job_of(self, gang: ShortGang, pod: Manifest) -> Manifest | None:
        if len(owners := {(each.owner_kind, each.owner_uid) for each in gang.waiting}) != 1:
            return None
        ((kind, uid),) = owners
        names = [each["name"] for each in pod["metadata"].get("ownerReferences", ()) if each["uid"] == uid]
        if kind != JOB or not names:
            return None
        job = await self._client.find(api_path("batch/v1", "jobs", pod["metadata"]["namespace"], names[0]))
        return job if job and job["metadata"]["uid"] == uid else None

    async def _yield_to(self, gang: ShortGang, victims: Sequence[Pod], namespace: str) -> None:
        message = f"deleted before it started, so that group {gang.name} fits the namespace's ResourceQuota"
        for pod in victims:
            state = self._namespaces.get(namespace)
            if not (state and any(each.waiting[0].group == pod.group for each in state.short.values())):
                return  # Its gang has become whole meanwhile, and may have started.
            await writes.roll_back(self._client, pod, YIELDED, message)
            logger.info("pod %s/%s was %s", namespace, pod.name, message)
            self._events.post(ObjectRef.of_pod(pod), YIELDED, message, warning=True)


def _lacking(report: GroupReport) -> int:
    status = report.status
    return (
        (report.group.min_member if report.group else 0) - status.pending - status.running - status.succeeded
    )
