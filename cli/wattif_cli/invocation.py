"""Remembers the arguments that wattif was run with, so that a report can quote its own command."""

from contextvars import ContextVar

ARGUMENTS: ContextVar[list[str]] = ContextVar("arguments")
