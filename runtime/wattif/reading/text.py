"""Opens a user's file as text, whether it is plain, gzipped or a pipe, and names the file in any failure.

The standard library does the work. Ours are the limit on size, and the copy that lets a pipe be read twice.
"""

import gzip
import shutil
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, TextIO

from wattif.errors import InputError
from wattif.reading import limits
from wattif.reading.decoding import ByteStream, as_text

_GZIP_START = b"\x1f\x8b"
_PIECE_CHARACTERS = 2**22

# A pipe can be read only once, but each file is opened twice: to recognise its format, and to read it.
_pipe_copies: dict[Path, Path] = {}
_open_copies: list[IO[bytes]] = []


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """A stream of the file's text with `\\n` line ends. Failures to read it raise `InputError`."""
    try:
        with ExitStack() as stack:
            stream: ByteStream = stack.enter_context(rereadable(path).open("rb"))
            if stream.peek(2).startswith(_GZIP_START):
                stream = stack.enter_context(gzip.GzipFile(fileobj=stream))
            yield stack.enter_context(as_text(stream, str(path)))
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path}: the gzip data is damaged or cut short ({error})") from None
    except UnicodeError as error:
        raise InputError(f"{path}: the text's encoding is damaged ({error})") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None


def read_text(path: Path) -> str:
    """The whole of a file that is within the limit on size."""
    pieces: list[str] = []
    size = 0
    with open_text(path) as stream:
        while piece := stream.read(_PIECE_CHARACTERS):
            size += len(piece)
            if size > limits.MAX_DOCUMENT_CHARACTERS:
                limit = limits.MAX_DOCUMENT_CHARACTERS // 2**20
                raise InputError(f"{path}: larger than the limit of {limit} MiB for YAML or JSON; split it")
            pieces.append(piece)
    return "".join(pieces)


def read_head(path: Path, characters: int = 2**16) -> str:
    """The start of a file, to recognise its format by. Gzip data that is cut short is left to its reader."""
    head = ""
    with open_text(path) as stream:
        try:
            while line := stream.readline(characters - len(head)):
                head += line
        except (EOFError, zlib.error):
            if not head:
                raise
    return head


def read_from(copies: Mapping[Path, Path]) -> None:
    """Makes a worker process use the copies of pipes that its parent made with `rereadable`."""
    _pipe_copies.update(copies)


def rereadable(path: Path) -> Path:
    """A path that can be opened again and again: the path itself, or a temporary copy of a pipe's data."""
    if path not in _pipe_copies:
        if not path.is_fifo():
            return path
        copy = tempfile.NamedTemporaryFile(prefix="wattif-")  # noqa: SIM115 - kept until the process ends
        with path.open("rb") as pipe:
            shutil.copyfileobj(pipe, copy)
        copy.flush()
        _open_copies.append(copy)
        _pipe_copies[path] = Path(copy.name)
    return _pipe_copies[path]
