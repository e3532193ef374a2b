"""Finds, through /proc, the processes that a test started and the sockets that they listen on."""

from contextlib import suppress
from pathlib import Path

import pytest

needs_proc = pytest.mark.skipif(not Path("/proc/self/stat").exists(), reason="needs Linux's /proc")

_LISTENING = "0A"


def descendants(pid):
    """The processes below `pid`, as they are now."""
    parents = {int(each.name): _stat(each.name)[1:2] for each in Path("/proc").glob("[0-9]*")}
    found = [pid]
    for parent in found:
        found += [child for child, its_parent in parents.items() if its_parent == [str(parent)]]
    return found[1:]


def alive(pid):
    """False for a zombie too, which an orphan stays where nothing reaps it."""
    return _stat(pid)[:1] not in ([], ["Z"], ["X"])


def _stat(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    return []


def listening_hosts(pids):
    """The addresses that these processes accept TCP connections on, in the kernel's hexadecimal."""
    sockets = set()
    for descriptor in (each for pid in pids for each in Path(f"/proc/{pid}/fd").iterdir()):
        with suppress(OSError):
            sockets.add(str(descriptor.readlink()))
    tables = [path.read_text() for path in Path("/proc/net").glob("tcp*")]
    rows = [line.split() for table in tables for line in table.splitlines()[1:]]
    return {
        row[1].partition(":")[0] for row in rows if row[3] == _LISTENING and f"socket:[{row[9]}]" in sockets
    }
