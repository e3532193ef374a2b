"""What the API server holds, read from plain manifests and with none of wattif's own code."""

from collections import defaultdict
from dataclasses import dataclass

from wattif.api import keys

KINDS = ("Pod", "Job", "PodGroup", "Queue", "PriorityClass")


def is_bound(pod):
    return "nodeName" in pod["spec"]


def takes_room(pod):
    return is_bound(pod) and pod["status"]["phase"] not in ("Succeeded", "Failed")


def label(manifest, key):
    return manifest["metadata"]["labels"][key]


@dataclass
class Gang:
    """A Job and its pods."""

    job: dict
    pods: list

    @property
    def size(self):
        return self.job["spec"]["completions"]

    @property
    def queue(self):
        return label(self.job["spec"]["template"], keys.QUEUE)

    @property
    def bound(self):
        """The members that have a node, and have neither ended nor been told to."""
        return [pod for pod in self.pods if takes_room(pod) and "deletionTimestamp" not in pod["metadata"]]

    @property
    def succeeded(self):
        return sum(pod["status"]["phase"] == "Succeeded" for pod in self.pods)

    @property
    def whole(self):
        return len(self.bound) + self.succeeded >= self.size

    @property
    def partly_bound(self):
        return bool(self.bound) and not self.whole

    @property
    def complete(self):
        conditions = self.job["status"].get("conditions", ())
        return any((each["type"], each["status"]) == ("Complete", "True") for each in conditions)


class View:
    def __init__(self):
        self.objects = {kind: {} for kind in KINDS}
        """By kind, and then by name."""
        self.starts = {}
        """The queue of each gang that has ever been whole, by the gang's name."""

    def gangs(self):
        members = defaultdict(list)
        for pod in self.objects["Pod"].values():
            members[label(pod, keys.POD_GROUP)].append(pod)
        return {name: Gang(job, members[name]) for name, job in self.objects["Job"].items()}

    def update(self, kind, present=(), gone=()):
        for manifest in gone:
            self.objects[kind].pop(manifest["metadata"]["name"], None)
        for manifest in present:
            self.objects[kind][manifest["metadata"]["name"]] = manifest
        self.starts |= {name: gang.queue for name, gang in self.gangs().items() if gang.whole}
