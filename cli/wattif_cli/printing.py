"""Guards the printing of results, so that a command's files and exit code don't depend on its reader."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from wattif.errors import WattifError


@contextmanager
def printing() -> Iterator[None]:
    """If the reader has gone, as `head` does, the rest is dropped and the command goes on."""
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        # Python flushes stdout once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise WattifError(f"can't write to stdout: {error.strerror}") from error
