"""What a problem asks to have run."""

from contextlib import suppress


class _Enough(Exception):
    pass


def first_stage(problem):
    """The tasks of the first stage, of which none is run."""
    found = []

    def note(_, tasks):
        found.extend(tasks)
        raise _Enough

    with suppress(_Enough):
        problem.search(note)
    return found
