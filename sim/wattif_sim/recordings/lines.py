"""Decodes a recording line by line. A file that a crash cut short is read as far as it goes."""

import zlib
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import msgspec

from wattif.errors import InputError
from wattif.reading.convert import convert
from wattif.reading.text import open_text
from wattif_sim.recordings.format import NAME, VERSION, AnyLine, Header

MAX_LINE_CHARACTERS = 2**23
"""Several times the largest object that the API server stores."""

_LINE: msgspec.json.Decoder[AnyLine] = msgspec.json.Decoder(AnyLine)
_MAPPING = msgspec.json.Decoder(dict[str, Any])


def read_lines(path: Path) -> Generator[tuple[Header | AnyLine, str]]:
    """The header, then every line before any cut, each with its place in the file."""
    has_header = False
    for number, text in enumerate(_texts(path), 1):
        if not text.strip():
            continue
        where = f"{path}:{number}"
        try:
            line = _LINE.decode(text) if has_header else _header(_MAPPING.decode(text), where)
        except msgspec.ValidationError as error:
            raise InputError(f"{where}: this is no line of a recording: {error}") from None
        except (msgspec.DecodeError, RecursionError) as error:
            if not text.endswith("\n"):  # The writer was stopped in the middle of it.
                break
            raise InputError(f"{where}: the line is damaged ({error})") from None
        has_header = True
        yield line, where
    if not has_header:
        raise InputError(f"{path}: the recording is cut short in its first line")


def _texts(path: Path) -> Iterator[str]:
    with open_text(path) as stream:
        try:
            while text := stream.readline(MAX_LINE_CHARACTERS):
                if len(text) == MAX_LINE_CHARACTERS and text.strip("\0"):
                    raise InputError(f"{path}: a line is longer than {MAX_LINE_CHARACTERS:,} characters")
                yield text
        except (EOFError, zlib.error):  # The gzip data stops, or runs into what a crash left on the disk.
            return


def _header(fields: dict[str, Any], where: str) -> Header:
    if fields.get("format") != NAME:
        raise InputError(f"{where}: this is no recording; `wattif record` starts one with its format")
    version = fields.get("version")
    if isinstance(version, int) and version > VERSION:
        raise InputError(
            f"{where}: the recording has format version {version}, which is newer than the {VERSION} "
            "that this wattif reads; upgrade wattif"
        )
    header = convert(fields, Header, where)
    if header.version < 1:
        raise InputError(f"{where}: there is no format version {header.version}")
    return header
