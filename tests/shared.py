"""The public traces and scenarios, which are read in place from beside the checkout."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"


def shared(path):
    """The path of a shared file. It skips the calling test where the file is absent."""
    if not (SHARED / path).exists():
        pytest.skip(f"needs ../shared/{path}, which is absent")
    return SHARED / path
