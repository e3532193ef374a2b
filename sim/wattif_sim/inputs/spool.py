"""Keeps bytes for later: in memory up to 16 MiB, and beyond that in a temporary file."""

import weakref
from tempfile import SpooledTemporaryFile

from wattif.errors import WattifError

_BYTES_IN_MEMORY = 2**24


class Spool:
    """Write everything before the first read."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115 - lives as long as the spool
        weakref.finalize(self, self._file.close)

    def write(self, data: bytes) -> tuple[int, int]:
        """Returns the offset and length to read it by."""
        try:
            return self._file.tell(), self._file.write(data)
        except OSError as error:
            raise WattifError(f"can't keep the workload in a temporary file ({error}); set TMPDIR") from None

    def read(self, offset: int, length: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(length)
