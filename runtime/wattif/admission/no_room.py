"""Puts into words why a group does not fit."""

import numpy as np

from wattif.admission.actions import Reason
from wattif.admission.line import Demand
from wattif.admission.room import Room, alone, has_slots
from wattif.api.pod import Pod
from wattif.api.quantity import format_amount
from wattif.cache.nodes import Nodes
from wattif.framework.decision import refusals


def why_no_room(room: Room, demand: Demand) -> tuple[Reason, str]:
    cluster = room.cluster
    if not cluster.nodes:
        return Reason.NO_ROOM, "the cluster has no nodes"
    possible = room.could_ever_fit(demand)
    for pod in () if possible else demand.pods:
        if problem := size_problem(room, pod):
            return Reason.TOO_LARGE, problem
    subject = "it fits on no node" if len(demand.pods) == 1 else f"its {len(demand.pods)} pods don't all fit"
    if not possible:
        subject += ", even with every node empty"
    if resource := (room if possible else room.empty).short_of(demand, held=0):
        amount = format_amount(resource, demand.min_resources[resource])
        return Reason.NO_ROOM, f"the cluster has less free {resource} than its minResources, {amount}"
    names = list(cluster.tables.columns)
    short = {
        names[entry[0]]
        for need, count in room.needs(demand)
        for entry in need
        if not has_slots(
            cluster.tables.block, entry[np.newaxis].copy(), count, int(possible), room.every_row(0)
        )
    }
    causes = [f"Insufficient {name}" for name in sorted(short)]
    causes = causes or _refusals(room if possible else room.empty, demand)
    return Reason.NO_ROOM, f"{subject}: {', '.join(causes)}"


def _refusals(room: Room, demand: Demand) -> list[str]:
    """What the filters say against the first pod that finds no node."""
    with room.cluster.trial():
        for pod in demand.pods:
            framework = room.framework(pod)
            if (node := framework.select(pod)) is None:
                refused = refusals(framework.profile, pod, Nodes(room.cluster)).values()
                return sorted({reason for refusal in refused for reason in refusal.reasons})
            room.cluster.place(pod, node)
    return ["the free room is held for another group"]


def size_problem(room: Room, pod: Pod) -> str | None:
    """Says so if the pod is larger than every node."""
    need, tables = room.need(alone(pod)), room.cluster.tables
    if not room.cluster.nodes or has_slots(tables.block, need, 1, 0, room.every_row(0)):
        return None
    names = list(tables.columns)
    for column, amount in need.tolist():
        name, most = names[column], int(tables.allocatable[column].max())
        if amount > most:
            return (
                f"pod {pod.name} is larger than any node: it requests {format_amount(name, amount)} {name}, "
                f"and no node has more than {format_amount(name, most)}"
            )
    return f"pod {pod.name} is larger than any node: none has all that it requests"
