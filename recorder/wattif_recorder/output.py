"""Writes the recording's file.

It is flushed after each batch of lines, even if gzipped. So it can be replayed while it grows,
and after the recorder was killed.
"""

import gzip
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Protocol

import msgspec

from wattif.errors import InputError, WattifError
from wattif_sim.recordings.format import AnyLine, Header


class Write(Protocol):
    def __call__(self, lines: Iterable[Header | AnyLine]) -> None: ...


def check_path(path: Path, overwrite: bool) -> None:
    """Finds the usual mistakes before the cluster is read. An empty file, as from mktemp, may be used."""
    try:
        if path.is_dir():
            raise InputError(f"--out: {path} is a folder; name a file")
        if not path.parent.is_dir():
            raise InputError(f"--out: the folder {path.parent} does not exist")
        if not overwrite and path.is_file() and path.stat().st_size:
            raise InputError(f"--out: {path} exists; name another file, or replace it with --force")
    except OSError as error:
        raise InputError(f"--out: {path}: {error.strerror}") from None


@contextmanager
def open_output(path: Path, overwrite: bool) -> Iterator[Write]:
    check_path(path, overwrite)
    try:
        file = path.open("wb" if overwrite else "ab")
    except OSError as error:
        raise InputError(f"--out: {path}: {error.strerror}") from None
    try:
        with file:
            with ExitStack() as stack:
                packed = path.suffix.lower() == ".gz"
                stream = stack.enter_context(gzip.GzipFile("", "wb", 6, file)) if packed else file

                def write(lines: Iterable[Header | AnyLine]) -> None:
                    if sum(stream.write(msgspec.json.encode(line) + b"\n") for line in lines):
                        stream.flush()

                yield write
            file.flush()
            if path.is_file():
                os.fsync(file.fileno())
    except OSError as error:
        raise WattifError(f"{path}: {error.strerror}; what was written so far can be replayed") from None
