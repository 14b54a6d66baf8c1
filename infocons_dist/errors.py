"""The error for bad input, and how its message gets the name of that input."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A file, array or option cannot be used. The message is one line that names it and the cause."""


@contextmanager
def naming(path: object) -> Iterator[None]:
    """Puts "`path`: " before the message of any `InputError` that is raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
