import json
import subprocess
import sys

SCRIPT = """
import logging
from wattif_cli.logs import LogFormat, set_up_logs

set_up_logs(LogFormat.JSON)
log = logging.getLogger("part")
log.debug("hidden")
log.error("two\\nlines %d", 7, exc_info=ValueError("why"), extra={"pod": "p", "body": {"data": "secret"}})
"""


def test_a_json_record_is_one_line_with_its_plain_fields_and_its_exception():
    done = subprocess.run([sys.executable, "-P", "-c", SCRIPT], capture_output=True, text=True, check=True)
    [entry] = map(json.loads, done.stderr.splitlines())
    assert entry.pop("time").endswith("+00:00")
    expected = {"level": "error", "logger": "part", "message": "two\nlines 7", "pod": "p"}
    assert entry == expected | {"exception": "ValueError: why"}


def test_a_command_that_ends_says_each_warning_once():
    script = "import logging, wattif_cli.logs as logs; logs.set_up_warnings(); [*map(logging.warning, 'aba')]"
    done = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True, check=True)
    assert done.stderr == "WARNING: a\nWARNING: b\n"
