import codecs
import gzip
import os
import threading

import pytest

from wattif.errors import InputError
from wattif.reading import limits
from wattif.reading.text import read_head, read_text

TEXT = "name: Zoë\nsize: 2\n"


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
        TEXT.encode("utf-16-le"),
        TEXT.encode("utf-16-be"),
        TEXT.encode("utf-32"),
        TEXT.encode("cp1252"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
    ],
)
def test_every_way_of_saving_gives_the_same_text(tmp_path, data, pack):
    (tmp_path / "file").write_bytes(pack(data))
    assert read_text(tmp_path / "file") == TEXT


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (gzip.compress(TEXT.encode(), mtime=0)[:-9], "damaged or cut short"),
        (TEXT.encode("utf-16")[:-1], "encoding is damaged"),
        (b"PK\x03\x04rest", "save the sheet as CSV"),
        (b"\x7fELF\x02\x01\x01\0", "binary data"),
    ],
)
def test_what_is_not_text_is_named(tmp_path, data, cause):
    (tmp_path / "file").write_bytes(data)
    with pytest.raises(InputError, match=f"file: .*{cause}"):
        read_text(tmp_path / "file")


def test_a_missing_file_and_a_folder_are_input_errors(tmp_path):
    with pytest.raises(InputError, match="absent: No such file"):
        read_text(tmp_path / "absent")
    with pytest.raises(InputError, match="Is a directory"):
        read_text(tmp_path)


def test_the_size_limit_counts_unpacked_text(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DOCUMENT_CHARACTERS", 2**20)
    (tmp_path / "file").write_bytes(gzip.compress(b" " * 2**21))
    with pytest.raises(InputError, match="limit of 1 MiB"):
        read_text(tmp_path / "file")


def test_a_pipe_can_be_read_twice(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[TEXT.encode()], daemon=True).start()
    assert (read_head(pipe, 4), read_text(pipe)) == ("name", TEXT)
