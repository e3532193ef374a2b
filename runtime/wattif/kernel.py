"""Compiles a numeric loop with Numba, and keeps the result on disk for the next process."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    return cast(F, cached_where_possible(numba.njit, function))


def cached_where_possible(compiler: Any, function: Callable[..., Any], *signature: Any) -> Any:
    try:
        return compiler(*signature, cache=True, error_model="numpy")(function)
    except RuntimeError:  # No cache folder is writable, so each process compiles for itself.
        return compiler(*signature, error_model="numpy")(function)
