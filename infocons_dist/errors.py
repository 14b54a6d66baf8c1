"""The one error that a user can mend."""


class InputError(ValueError):
    """A file, array or option cannot be used. The message is one line that names it and the cause."""
