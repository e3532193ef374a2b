"""A `Tape` with the operator's log of its cycles."""

import msgspec
from msgspec.structs import replace

from tests.sim.recordings.tape import START, Tape
from wattif.marks.cycles import CycleMark, LogPage, TermMark, plan_mark
from wattif_sim.recordings.format import AnyLine, ObjectVersion, Synced, WrittenPlan

TERM = TermMark("ab12", "key", "test", 34, 0)


def version_at(seconds):
    return 1 + round(seconds * 1000)


class LoggedTape(Tape):
    """A change's resource version follows from its time."""

    def __init__(self, *arguments, **keywords):
        super().__init__(*arguments, **keywords)
        self.skew_seconds = 0
        self.lost_cycles = ()
        """The times of those that the recorder missed."""
        self._cycles = []

    def cycle(self, at, read=None, admits="", evicts="", cause="Preempted"):
        """It has read up to the time `read`, or its own. In `admits`, "pod=node" admits, "pod=" withdraws."""
        self._cycles.append((at, at if read is None else read, admits.split(), evicts.split(), cause))

    def text(self, **keywords):
        header, *texts = super().text(**keywords).splitlines()
        *lines, end = (msgspec.json.decode(text, type=AnyLine) for text in texts)
        lines = [replace(line, rv=version_at(line.at)) for line in lines]
        return b"".join(
            text + b"\n" for text in (header, *map(msgspec.json.encode, [*lines, *self._log(), end]))
        )

    def _log(self):
        for number, (at, read, admits, evicts, cause) in enumerate(sorted(self._cycles), 1):
            for name, _, node in (word.partition("=") for word in admits):
                plan = WrittenPlan(str(plan_mark(TERM, number, f"Pod-{name}")), node, admitted=bool(node))
                yield Synced(at=at, version=ObjectVersion("Pod", f"Pod-{name}", plan=plan))
            mark = CycleMark(
                START.timestamp() + at + self.skew_seconds,
                dict.fromkeys(("Pod", "Queue", "PodGroup"), version_at(read)),
                victims={f"Pod-{name}": cause for name in evicts},
            )
            if at not in self.lost_cycles:
                yield Synced(at=at, log=LogPage(TERM, number, (mark,)))
