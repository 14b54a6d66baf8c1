"""Which items are still to do, in what batches, and which have been seen at a worker's death. Needs no Ray."""

import math
from collections import Counter, deque
from collections.abc import Iterable

ATTEMPTS = 3
_CALL_SECONDS = 0.25  # a call costs about a millisecond
_SHORTEST_CALL_SECONDS = 0.004
_LARGEST_BATCH = 1024


class Backlog:
    """Items are known by their index. Each is finished once, whatever number of workers has run it.

    An item that was in flight on a dead or silent worker is a suspect. Suspects go first, and alone, so that the next
    death has one cause and a slow item holds up no other.
    """

    def __init__(self, count: int, first_batch: int | None = None) -> None:
        self.unfinished = count
        self._count = count
        self._first_batch = first_batch or _LARGEST_BATCH
        self._finished = bytearray(count)
        self._next_fresh = 0
        self._returned: deque[int] = deque()
        self._suspects: dict[int, None] = {}
        self._deaths: Counter[int] = Counter()
        self._copies: Counter[int] = Counter()
        self._recent: deque[tuple[int, float]] = deque(maxlen=16)  # items and seconds of each call

    @property
    def waiting(self) -> int:
        return self._count - self._next_fresh + len(self._returned)

    @property
    def has_suspects(self) -> bool:
        return bool(self._suspects)

    def take_suspect(self) -> int:
        index = next(iter(self._suspects))
        del self._suspects[index]
        return index

    def take(self, workers: int) -> list[int]:
        size = min(self._batch_size(workers), self.waiting)
        batch = [self._returned.popleft() for _ in range(min(size, len(self._returned)))]
        fresh = range(self._next_fresh, self._next_fresh + size - len(batch))
        self._next_fresh = fresh.stop
        return [index for index in (*batch, *fresh) if not self._finished[index]]

    def _batch_size(self, workers: int) -> int:
        """Long calls while much is left, ever shorter ones towards the end, so that the workers finish together."""
        share = math.ceil(self.waiting / (2 * workers))
        if not self._recent:
            return min(math.ceil(share / 2), self._first_batch)
        items, seconds = map(sum, zip(*self._recent, strict=True))
        rate = items / max(seconds, 1e-9)
        wanted = min(max(share, rate * _SHORTEST_CALL_SECONDS), rate * _CALL_SECONDS)
        return max(1, min(int(wanted), math.ceil(self.waiting / workers), _LARGEST_BATCH))

    def finish(self, index: int) -> bool:
        """False for a late duplicate."""
        if self._finished[index]:
            return False
        self._finished[index] = True
        self._suspects.pop(index, None)
        self.unfinished -= 1
        return True

    def timed(self, items: int, seconds: float) -> None:
        self._recent.append((items, seconds))

    def give_back(self, indices: Iterable[int]) -> None:
        """Items that a worker did not get to."""
        self._returned.extend(index for index in self.needed(indices) if index not in self._suspects)

    def blame(self, indices: Iterable[int]) -> list[int]:
        """Their worker died. Returns those that have had all their attempts; the others are queued again."""
        needed = self.needed(indices)
        self._deaths.update(needed)
        self._suspects.update(dict.fromkeys(index for index in needed if self._deaths[index] < ATTEMPTS))
        return [index for index in needed if self._deaths[index] >= ATTEMPTS]

    def copy(self, indices: Iterable[int]) -> None:
        """Their worker is silent. It may yet answer, but another shall try as well."""
        needed = self.needed(indices)
        self._copies.update(needed)
        self._suspects.update(dict.fromkeys(needed))

    def copies(self, index: int) -> int:
        return self._copies[index]

    def needed(self, indices: Iterable[int]) -> list[int]:
        return [index for index in indices if not self._finished[index]]

    def abandon(self) -> None:
        """Whatever is still in flight will count as a duplicate."""
        self._finished = bytearray(b"\1") * self._count
        self.unfinished = 0
