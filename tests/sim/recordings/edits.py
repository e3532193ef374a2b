"""Changes a recording, to show what a replay does and doesn't go by."""

import json
import random

from wattif.api import keys


def _read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def _write(path, suffix, lines):
    path = path.with_suffix(f".{suffix}.jsonl")
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def without_log(path):
    """A copy with none of the operator's cycles, so that a replay follows no batches and no delays."""
    lines = _read(path)
    end = next(number for number, line in enumerate(lines) if line.get("type") == "synced" and _is_bare(line))
    kept = (line for number, line in enumerate(lines) if number == end or line.get("type") != "synced")
    return _write(path, "no-log", kept)


def _is_bare(line):
    return not line.keys() & {"version", "gap", "log"}


def scrambled(path, seed=1):
    """A copy in which each mention of a scheduled pod's node, as its plan or its binding, is another node."""
    lines, chance = _read(path), random.Random(seed)
    nodes = sorted({line["object"]["metadata"]["name"] for line in lines if line.get("kind") == "Node"})

    def scramble(value):
        for key, item in value.items():
            if isinstance(item, dict):
                scramble(item)
            elif key in ("node", "nodeName", "nominatedNodeName", keys.PLANNED_NODE) and item in nodes:
                value[key] = chance.choice([name for name in nodes if name != item])

    for line in lines:
        if line.get("at") and not line.get("pinned"):
            scramble(line)
        for cycle in line.get("log", {}).get("cycles", ()):
            cycle.update(plans=chance.randrange(9), decided=chance.randrange(2**32))
    return _write(path, "scrambled", lines)
