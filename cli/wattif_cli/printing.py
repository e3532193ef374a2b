"""Lets a command finish its files and keep its exit code when stdout is closed early, as by `| head`."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from wattif.errors import WattifError


@contextmanager
def printing() -> Iterator[None]:
    """If the pipe is closed, the block's remaining output is dropped and the command goes on."""
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        # Python flushes stdout once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise WattifError(f"can't write to stdout: {error.strerror}") from error
