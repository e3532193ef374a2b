"""Turns events about pods and PodGroups into members of groups. What follows from them is `lifecycle`."""

from itertools import count

from wattif.admission.account import Account
from wattif.admission.books import Books
from wattif.admission.circles import note_end
from wattif.admission.group import Group, Member, charge_key
from wattif.admission.rules import queue_of
from wattif.api import keys
from wattif.api.pod import Pod
from wattif.api.queue import PodGroup


class Roster:
    def __init__(self, books: Books, queue_all: bool) -> None:
        self.disturbed: set[str] = set()
        """Nodes that changed, or got a pod that was not planned there."""
        self._books = books
        self._cluster = books.cluster
        self._queue_all = queue_all
        self._named: dict[tuple[str, str], Group] = {}
        self._unbound_plain: dict[str, Pod] = {}
        self._serials = count()

    def queue_of(self, pod: Pod) -> str | None:
        gated = keys.GATE in pod.gates
        if not gated and pod.shape.scheduler_name not in self._books.room.frameworks:
            return None
        return queue_of(pod, self._cluster, self._queue_all or gated or pod.admitted)

    # Pods

    def put_pod(self, pod: Pod, now: float, refusal: str) -> None:
        member = self._books.members.get(pod.uid)
        if member is not None:
            self._update(member, pod, now)
        elif (queue := self.queue_of(pod)) is not None:
            member = self._enrol(pod, self._books.accounts.get(queue, now), now)
        else:
            self._put_plain(pod)
            return
        member.refusal = refusal
        if pod.terminating or pod.finished:
            self._books.evicted.pop(pod.uid, None)

    def delete_pod(self, uid: str, now: float) -> None:
        books = self._books
        member = books.members.pop(uid, None)
        if member is None:
            self._unbound_plain.pop(uid, None)
            self._cluster.remove(uid)
        else:
            self._end(member, now)
            del member.state[uid]
            member.group.succeeded_deleted += member.succeeded
        books.evicted.pop(uid, None)

    def namespace_changed(self, name: str, now: float) -> None:
        for pod in list(self._unbound_plain.values()):
            if pod.namespace == name:
                self.put_pod(pod, now, "")

    def _put_plain(self, pod: Pod) -> None:
        self._unbound_plain.pop(pod.uid, None)
        if pod.finished or pod.terminating:
            self._books.evicted.pop(pod.uid, None)
        if pod.finished:
            self._cluster.remove(pod.uid)
        elif not pod.node_name:
            self._unbound_plain[pod.uid] = pod
        elif (old := self._cluster.pod(pod.uid)) is None or _differs(old, pod) or old.started != pod.started:
            self._cluster.place(pod, pod.node_name)
            self.disturbed.add(pod.node_name)

    def _enrol(self, pod: Pod, account: Account, now: float) -> Member:
        """The only time that a pod's marks are believed. From then on the watch may lag behind us."""
        books = self._books
        self._unbound_plain.pop(pod.uid, None)
        if pod.group:
            group = self._group(pod.namespace, pod.group, account)
        else:
            group = self._new_group(pod.namespace, pod.name, account, lone=True)
        if not (group.waiting or group.planned or group.bound or group.hold or group.kept_quota):
            group.account = account
        group.in_order = not group.waiting
        member = Member(pod, group, group.waiting, keys.GATE not in pod.gates)
        books.members[pod.uid] = group.waiting[pod.uid] = member
        books.dirty[group] = None
        if not _is_of_earlier_run(pod, group):
            group.run_since = min(group.run_since, pod.created)
        if pod.node_name:
            started = pod.created if pod.started is None else pod.started
            if group.started is None and not group.charged and pod.created >= group.run_since:
                group.started = started
            group.admitted_at = max(group.admitted_at, started)
            if not pod.finished:
                group.account.catch_up(pod.requests, started, now)
        elif pod.planned_node and pod.admitted:
            member.move(group.planned)
            member.planned_at = group.admitted_at = now
            books.take(member, pod.planned_node, now)
            self.disturbed.add(pod.planned_node)
        elif pod.planned_node:
            member.held_node = pod.planned_node
            self._cluster.hold(pod, pod.planned_node)
        if pod.node_name or pod.terminating or pod.finished:
            self._update(member, pod, now)
        return member

    def _update(self, member: Member, pod: Pod, now: float) -> None:
        books, group, old = self._books, member.group, member.pod
        if member.state is group.ended:
            return
        if member.account is not None and old.shape.requests != pod.shape.requests:  # Resized in place.
            books.tiers.tables.clear()
            member.account.use(old.shape.requests, -1, now)
            member.account.use(pod.shape.requests, 1, now)
        member.pod = pod
        if pod.finished or (pod.terminating and not pod.node_name):
            if member.state is not group.leaving and pod.finished and pod.created >= group.run_since:
                member.succeeded = pod.phase == "Succeeded"
                group.succeeded += member.succeeded
                group.failed += not member.succeeded
            self._end(member, now)
        elif pod.node_name:
            self._bind(member, old, now)
        elif old.shape != pod.shape or old.queue != pod.queue or _foreign_gates(old) != _foreign_gates(pod):
            books.dirty[group] = None

    def _bind(self, member: Member, old: Pod, now: float) -> None:
        books, group, pod = self._books, member.group, member.pod
        if self._cluster.node_of(pod.uid) != pod.node_name or member.account is None:
            self.disturbed.add(pod.node_name)
            books.take(member, pod.node_name, now)
        elif _differs(old, pod):
            books.take(member, pod.node_name, now)
        if member.state is group.planned:
            books.binds.append((member.planned_at, now))
        if member.state is group.waiting or member.state is group.planned:
            member.move(group.bound)
            books.actions.plans.pop(pod.uid, None)
            books.dirty[group] = None
        if pod.terminating and member.state is group.bound:
            self._lose(member)
            member.move(group.leaving)
            books.dirty[group] = None

    def _end(self, member: Member, now: float) -> None:
        group, pod = member.group, member.pod
        if pod.owner_uid and pod.node_name and not group.lone and pod.created >= group.run_since:
            group.owners |= {pod.owner_uid}
        if member.state is group.bound and not member.succeeded:
            self._lose(member)
        if not group.charge_key:
            group.charge_key = charge_key(group, member.pod)
        if group.account.setbacks:
            note_end(member)
        self._books.give_up(member, now)
        self._books.actions.plans.pop(member.pod.uid, None)
        member.move(group.ended)
        self._books.dirty[group] = None

    def _lose(self, member: Member) -> None:
        if member.group.min_member > 1:
            member.group.lost += ((member.pod, member.pod.node_name),)

    # Groups

    def put_group(self, spec: PodGroup, now: float) -> bool:
        """Says whether anything but its status changed."""
        account = self._books.accounts.get(spec.queue or keys.DEFAULT_QUEUE, now)
        group = self._group(spec.namespace, spec.name, account)
        if group.spec is not None and group.spec.uid != spec.uid:
            self.delete_group(group.spec)
            group = self._group(spec.namespace, spec.name, account)
        old, group.spec = group.spec, spec
        # A gang that grew in mid-run would seem to have lost members, and those skip the line and the quota.
        in_mid_run = old is not None and (group.planned or group.bound)
        group.min_member = min(group.min_member, spec.min_member) if in_mid_run else spec.min_member
        if old is None:
            _read_back(group, spec)
        elif _spec_fields(old) == _spec_fields(spec):
            return False
        self._books.dirty[group] = None
        return True

    def delete_group(self, spec: PodGroup) -> bool:
        """Members that were admitted run on as a group of their own. The others wait for a successor."""
        group = self._named.get((spec.namespace, spec.name))
        if group is None or group.spec is None or group.spec.uid != spec.uid:
            return False
        del self._named[spec.namespace, spec.name]
        group.spec, group.lone, group.min_member = None, True, 1
        self._books.dirty[group] = None
        self.rejoin(group)
        return True

    def rejoin(self, former: Group) -> None:
        """Moves the waiting members of a deleted group to whichever group has its name now."""
        for member in list(former.waiting.values()):
            group = member.group = self._group(former.namespace, former.name, former.account)
            member.move(group.waiting)
            group.in_order, group.run_since = False, min(group.run_since, member.pod.created)
            self._books.unhold(member)
            self._books.dirty[group] = None

    def forget(self, group: Group) -> None:
        self._books.groups.pop(group.serial, None)
        if not group.lone and self._named.get((group.namespace, group.name)) is group:
            del self._named[group.namespace, group.name]

    def _group(self, namespace: str, name: str, account: Account) -> Group:
        group = self._named.get((namespace, name))
        if group is None:
            group = self._named[namespace, name] = self._new_group(namespace, name, account, lone=False)
        return group

    def _new_group(self, namespace: str, name: str, account: Account, lone: bool) -> Group:
        group = Group(namespace, name, next(self._serials), account, lone)
        self._books.groups[group.serial] = group
        return group


def _differs(old: Pod, new: Pod) -> bool:
    return old.terminating != new.terminating or (old.shape is not new.shape and old.shape != new.shape)


def _is_of_earlier_run(pod: Pod, group: Group) -> bool:
    since = group.spec.status.run_since if group.spec else None
    return since is not None and pod.created < since and (pod.finished or pod.terminating)


def _foreign_gates(pod: Pod) -> set[str]:
    return set(pod.gates) - {keys.GATE}


def _spec_fields(spec: PodGroup) -> list[object]:
    return [getattr(spec, name) for name in spec.__struct_fields__ if name != "status"]


def _read_back(group: Group, spec: PodGroup) -> None:
    status = spec.status
    group.phase, group.run = status.phase, status.run
    if status.run_since is not None:
        group.run_since = min(group.run_since, status.run_since)
    group.succeeded += status.succeeded_deleted
    group.succeeded_deleted += status.succeeded_deleted
    group.succeeded_before, group.failed_before = status.succeeded, status.failed
    group.started = group.started if status.started is None else status.started
    group.finished, group.incomplete_since = status.finished, status.incomplete_since
    group.rollbacks, group.retry_at, group.last_failure = (
        status.rollbacks,
        status.retry_at,
        status.last_failure,
    )
