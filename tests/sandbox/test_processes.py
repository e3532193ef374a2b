import signal
import socket
import subprocess
import sys

import pytest

from tests.rig import claim_port, wait_for
from tests.rig.leftovers import alive, descendants, needs_proc
from wattif.errors import WattifError
from wattif_sandbox import ports
from wattif_sandbox.processes import ProcessGroup

PARENT = """
import pathlib, sys, threading
from wattif_sandbox.processes import ProcessGroup

scratch = pathlib.Path(sys.argv[1])
group = ProcessGroup(scratch / "logs", [scratch])
stubborn = ["sh", "-c", "trap '' TERM; sleep 600 & echo started; wait"]
starter = threading.Thread(target=group.start, args=("child", stubborn))
starter.start()
starter.join()
group.by_name["child"].wait_until(group.by_name["child"].output)
print("ready", flush=True)
input()
"""


@needs_proc
def test_children_outlive_the_thread_that_started_them_but_not_a_killed_parent(tmp_path):
    command = [sys.executable, "-c", PARENT, tmp_path / "scratch"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"ready\n"
        family = descendants(parent.pid)
        assert [alive(pid) for pid in family] == [True] * 3  # the guardian, the child and its own child
        parent.kill()
    wait_for(lambda: not any(map(alive, family)), "the children to die")
    assert list(tmp_path.iterdir()) == []


def test_stop_kills_a_process_that_ignores_the_request(tmp_path):
    with ProcessGroup(tmp_path) as group:
        child = group.start("child", ["sh", "-c", "trap '' TERM; echo deaf; sleep 600"])
        child.wait_until(child.output)
        assert child.stop(grace_seconds=0.05) == -signal.SIGKILL


def test_waiting_on_a_process_that_exits_fails_with_its_log(tmp_path):
    with (
        ProcessGroup(tmp_path) as group,
        pytest.raises(WattifError, match="child exited with code 3:\nbad flag"),
    ):
        group.start("child", ["sh", "-c", "echo bad flag; exit 3"]).wait_until(lambda: False)


def test_a_port_is_not_handed_out_while_claimed_or_in_use(monkeypatch):
    port = claim_port()
    monkeypatch.setattr(ports, "_PORTS", [port] * 200)
    with pytest.raises(WattifError, match="no free port"):
        claim_port()
    with socket.create_server(("127.0.0.1", port)):
        ports.release_port(port)
        with pytest.raises(WattifError, match="no free port"):
            claim_port()
