"""Compiles a numeric loop with Numba, and keeps the result on disk for the next process."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    try:
        return cast(F, numba.njit(cache=True, error_model="numpy")(function))
    except RuntimeError:  # No cache folder is writable, so each process compiles for itself.
        return cast(F, numba.njit(error_model="numpy")(function))
