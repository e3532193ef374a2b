"""The parts of a Pod's spec that tie it to other pods, as keywords for `builders.pod`."""

from wattif.api.keys import HOSTNAME, ZONE

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def term(key, **labels):
    return {"labelSelector": {"matchLabels": labels}, "topologyKey": key}


def affinity(near=(), apart=()):
    stated = {"podAffinity": near, "podAntiAffinity": apart}
    return {"affinity": {name: {_REQUIRED: [*terms]} for name, terms in stated.items() if terms}}


def near(key=ZONE, **labels):
    return affinity(near=[term(key, **labels)])


def apart(key=HOSTNAME, **labels):
    return affinity(apart=[term(key, **labels)])


def spread(*keys, skew=1, **labels):
    hard = {"maxSkew": skew, "whenUnsatisfiable": "DoNotSchedule"}
    return {"topologySpreadConstraints": [term(key, **labels) | hard for key in keys]}


def on_port(port):
    """An init container's port would not count, so it is a second container's."""
    return {"name": "port", "image": "pause", "ports": [{"containerPort": port, "hostPort": port}]}
