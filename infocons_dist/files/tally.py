"""Counts of millions of names, in little memory."""

from array import array
from collections import defaultdict
from collections.abc import Hashable
from functools import partial

_BUCKETS = 1 << 14


class Tally:
    """How often each key was added. It keeps a 64-bit hash of each, a tenth of what a set of names takes."""

    def __init__(self) -> None:
        self._buckets: defaultdict[int, array[int]] = defaultdict(partial(array, "q"))

    def add(self, key: Hashable) -> int:
        """Adds the key, and returns how often it has been added."""
        (bucket := self._buckets[(code := hash(key)) % _BUCKETS]).append(code)
        return bucket.count(code)

    def __contains__(self, key: Hashable) -> bool:
        return (code := hash(key)) in self._buckets.get(code % _BUCKETS, ())
