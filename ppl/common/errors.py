"""Errors that name the variable."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def naming(name: str | None, hint: str = "", *, family: str = "") -> Iterator[None]:
    """Put a variable's name, after its `family` if given, in front of errors about bad input."""
    try:
        yield
    except (ValueError, TypeError, IndexError) as error:
        quoted = "" if name is None else f"'{name}'"
        message = str(error)
        if family or quoted not in message:
            message = f"{f'{family} {quoted}'.strip()}: {message}"
        message = f"{message.rstrip('. ')}. {hint}".rstrip()
        if type(error) not in (TypeError, ValueError):
            raise (TypeError if isinstance(error, TypeError) else ValueError)(message) from error
        error.args = (message,)
        raise
