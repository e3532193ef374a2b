"""CronJob: makes a Job at each time of its schedule."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any, Literal

from msgspec import field
from msgspec.structs import replace

from wattif.api.types.meta import ApiType, ObjectMeta
from wattif.reading.convert import located
from wattif_sim.controllers.batch_job import JobController
from wattif_sim.controllers.context import ControllerContext
from wattif_sim.controllers.controller import Controller
from wattif_sim.controllers.manifest import Manifest, WholeSeconds
from wattif_sim.controllers.schedule import Schedule


class _JobTemplate(ApiType, forbid_unknown_fields=True):
    spec: dict[str, Any]
    metadata: ObjectMeta = field(default_factory=ObjectMeta)


class _CronJobSpec(ApiType):
    schedule: str
    job_template: _JobTemplate
    time_zone: str = ""
    concurrency_policy: Literal["Allow", "Forbid", "Replace"] = "Allow"
    starting_deadline_seconds: WholeSeconds | None = None
    suspend: bool = False


class CronJobController(Controller):
    def __init__(self, manifest: Manifest, context: ControllerContext) -> None:
        super().__init__(manifest, context)
        self._spec = spec = manifest.spec(_CronJobSpec)
        self._schedule = Schedule(spec.schedule, spec.time_zone)
        self._zero = self.context.settings.start_timestamp
        self._active: list[JobController] = []
        self._due: float | None = None
        """The latest time of the schedule, until it has its Job."""
        self._counts: Counter[str] = Counter()
        with located("spec.jobTemplate"):
            self._sample = self._job(manifest.name)
        self.endless = not (spec.suspend or self._sample.template.refusal)

    def create(self) -> None:
        super().create()
        if self._spec.suspend:
            self.note("is suspended, and makes no Jobs")
        elif refusal := self._sample.template.refusal:
            self.note(f"makes no pods, because a LimitRange refuses them: {refusal}")
        else:
            if self._sample.unmodelled:
                self.note(f"has fields that aren't modelled: {', '.join(self._sample.unmodelled)}")
            self._await(self._schedule.after(self._zero + self.clock.now))

    def _await(self, times: Iterator[float]) -> None:
        if (timestamp := next(times, None)) is not None:
            self.clock.at(timestamp - self._zero, partial(self._tick, times), background=True)

    def _tick(self, times: Iterator[float]) -> None:
        if self.context.may_recur():
            self._counts["missed"] += self._due is not None
            self._due = self.clock.now
            # A Job whose last pod ends at this very time is over first.
            self.clock.at(self.clock.now, self.sync_later)
        self._await(times)

    def sync(self) -> None:
        policy, deadline = self._spec.concurrency_policy, self._spec.starting_deadline_seconds
        if self._due is None or (policy == "Forbid" and self._active):
            return
        due, self._due = self._due, None
        if deadline is not None and self.clock.now - due > deadline:
            self._counts["missed"] += 1
            return
        for job in list(self._active) if policy == "Replace" else ():
            job.finish("Replaced")
        job = self._job(f"{self.manifest.name}-{int((self._zero + due) // 60)}")
        job.endless, job.on_finish = True, self._finished
        self._active.append(job)
        self._counts["created"] += 1
        job.create()

    def _job(self, name: str) -> JobController:
        template = self._spec.job_template
        annotations = self.manifest.metadata.annotations | template.metadata.annotations
        metadata = replace(
            template.metadata, name=name, namespace=self.manifest.namespace, annotations=annotations
        )
        return JobController(Manifest("Job", metadata, template.spec), self.context)

    def _finished(self, job: JobController) -> None:
        self._active.remove(job)
        self._counts[{"Complete": "completed", "Replaced": "replaced"}.get(job.status, "failed")] += 1
        self._counts["pods"] += job.pods_created
        if self._due is not None:
            self.sync_later()

    def figures(self) -> dict[str, Any]:
        jobs = {name: self._counts[name] for name in ("created", "completed", "failed", "replaced", "missed")}
        return {
            "pods_created": self._counts["pods"] + sum(job.pods_created for job in self._active),
            "jobs": jobs,
        }
