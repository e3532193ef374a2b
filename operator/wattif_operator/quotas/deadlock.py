"""Which gangs a ResourceQuota blocks, and whose waiting pods must go so that one of them can be whole.

Say that two Jobs of 6 pods share a quota of 6, and each has created 3. Neither can start, so neither will
ever give the quota back. Deleting the newer one's 3 pods, which have never run, lets the older one finish.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from wattif.api.pod import Pod
from wattif_kube import Manifest
from wattif_operator.quotas.charges import charge, room_left

Amounts = dict[tuple[str, str], int]
"""By the name of the quota and of the resource."""


@dataclass(frozen=True)
class ShortGang:
    name: str
    waiting: Sequence[Pod]
    lacking: int
    pod_charge: Amounts
    """That of one of its pods, which the absent ones are taken to be like."""
    job: Manifest | None = None
    """The Job of all its pods, if they have one."""

    def blocked_by(self, room: Amounts) -> tuple[str, str] | None:
        """A quota and resource of which there is too little for its next pod."""
        return next((key for key, amount in sorted(self.pod_charge.items()) if amount > room[key]), None)

    @property
    def would_be_whole(self) -> bool:
        """Whether its Job wants as many pods as the gang needs."""
        spec = self.job["spec"] if self.job else {"parallelism": 0}
        wanted = min(spec["parallelism"], spec.get("completions", spec["parallelism"]))
        return not spec.get("suspend") and wanted >= len(self.waiting) + self.lacking

    @property
    def can_yield(self) -> bool:
        """Whether its Job makes a deleted pod again without counting it against `backoffLimit`."""
        for rule in (self.job or {}).get("spec", {}).get("podFailurePolicy", {}).get("rules", ()):
            for condition in rule.get("onPodConditions", ()):
                if (condition["type"], condition.get("status", "True")) == ("DisruptionTarget", "True"):
                    return bool(rule["action"] == "Ignore")
        return False


def room_in(quotas: Sequence[Manifest]) -> Amounts:
    return {(_name(each), name): left for each in quotas for name, left in room_left(each).items()}


def charge_in(quotas: Sequence[Manifest], pod: Manifest) -> Amounts:
    return {(_name(each), name): amount for each in quotas for name, amount in charge(pod, each).items()}


def way_out(blocked: Sequence[ShortGang], room: Amounts) -> tuple[ShortGang, list[Pod]] | None:
    """The oldest gang that others' pods can make room for, with as few of those as will do, newest first.

    Each deleted pod doubles its Job's back-off, so none goes unless the gang can then be whole.
    """
    by_age = sorted(blocked, key=lambda gang: (min(pod.created for pod in gang.waiting), gang.name))
    for gang in by_age:
        others = [other for other in reversed(by_age) if other is not gang and other.can_yield]
        lack = {key: gang.lacking * amount - room[key] for key, amount in gang.pod_charge.items()}
        if gang.would_be_whole and (victims := _enough(lack, others)):
            return gang, victims
    return None


def _enough(lack: Mapping[tuple[str, str], int], others: Sequence[ShortGang]) -> list[Pod]:
    victims = []
    for other in others:
        for pod in reversed(other.waiting):
            if any(lack.get(key, 0) > 0 for key in other.pod_charge):
                victims.append(pod)
                lack = {key: amount - other.pod_charge.get(key, 0) for key, amount in lack.items()}
    return victims if all(amount <= 0 for amount in lack.values()) else []


def _name(quota: Manifest) -> str:
    return str(quota["metadata"]["name"])
