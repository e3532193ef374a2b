"""Runs the `wattif` command in this process."""

import io
import json
import logging
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

from wattif_cli.main import main


@dataclass
class Result:
    code: int
    out: str
    err: str

    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


def wattif(*arguments):
    out, err = io.StringIO(), io.StringIO()
    handler = logging.StreamHandler(err)
    logging.root.addHandler(handler)
    code = 0
    try:
        with redirect_stdout(out), redirect_stderr(err):
            main([str(argument) for argument in arguments])
    except SystemExit as exit:
        code = exit.code or 0
    finally:
        logging.root.removeHandler(handler)
    return Result(code, out.getvalue(), err.getvalue())
