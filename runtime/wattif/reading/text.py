"""Opens a file as text, whatever its compression, encoding and line ends."""

import codecs
import gzip
import io
import shutil
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, TextIO, cast

from wattif.errors import InputError
from wattif.reading import limits

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # Before UTF-16, whose mark it starts with.
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_NOT_TEXT = {
    b"PK\x03\x04": "a ZIP archive or a spreadsheet; unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "a spreadsheet; save the sheet as CSV",
    b"\xfd7zXZ": "compressed with xz; only gzip is read",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; only gzip is read",
    b"BZh91AY": "compressed with bzip2; only gzip is read",
}
_STRAY_BYTES = "wattif-windows-1252"
_PIECE_CHARACTERS = 2**22

# A pipe can be read once, but a file is opened to recognise it and again to read it.
_copies: dict[Path, Path] = {}
_open_copies: list[IO[bytes]] = []


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    """Bytes that are not UTF-8 most often come from a spreadsheet saved as plain "CSV" on Windows."""
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_STRAY_BYTES, _as_windows_1252)


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """A stream of the file's text with `\\n` line ends. Failures to read it raise `InputError`."""
    try:
        with ExitStack() as stack:
            stream: IO[bytes] = stack.enter_context(rereadable(path).open("rb"))
            if _peek(stream).startswith(b"\x1f\x8b"):
                stream = cast(IO[bytes], stack.enter_context(gzip.GzipFile(fileobj=stream)))
            encoding = _encoding(path, _peek(stream))
            errors = _STRAY_BYTES if encoding == "utf-8-sig" else "strict"
            yield stack.enter_context(io.TextIOWrapper(stream, encoding, errors))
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
    """The start of a file, to recognise its format by. Its reader decides what a cut further on means."""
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
    """Has this process read each path from where another one found it `rereadable`."""
    _copies.update(copies)


def rereadable(path: Path) -> Path:
    """The path itself, or for a pipe a copy of all that came through it."""
    if path not in _copies:
        if not path.is_fifo():
            return path
        copy = tempfile.NamedTemporaryFile(prefix="wattif-")  # noqa: SIM115 - kept until the process ends
        with path.open("rb") as pipe:
            shutil.copyfileobj(pipe, copy)
        copy.flush()
        _open_copies.append(copy)
        _copies[path] = Path(copy.name)
    return _copies[path]


def _peek(stream: IO[bytes]) -> bytes:
    start = stream.read(8)
    stream.seek(0)
    return start


def _encoding(path: Path, start: bytes) -> str:
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    for magic, description in _NOT_TEXT.items():
        if start.startswith(magic):
            raise InputError(f"{path}: this is {description}")
    if b"\0" not in start:
        return "utf-8-sig"
    # Without a mark, UTF-16 shows in the zero half of each ASCII character.
    if all(start[::2]) and not any(start[1::2]):
        return "utf-16-le"
    if all(start[1::2]) and not any(start[::2]):
        return "utf-16-be"
    raise InputError(f"{path}: this is binary data, not text")
