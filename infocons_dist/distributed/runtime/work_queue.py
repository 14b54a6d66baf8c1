"""Which items are still to do, in what batches, and which were in flight when a worker died. Needs no Ray."""

import math
from collections import Counter, deque
from collections.abc import Iterable

ATTEMPTS = 3
_CALL_SECONDS = 0.25  # a call costs about a millisecond
_MIN_CALL_SECONDS = 0.004
_MAX_BATCH = 1024


class WorkQueue:
    """Items are known by their index. Each is finished once, whatever number of workers has run it.

    An item that was in flight on a dead or silent worker is retried first, and alone, so that the next
    death has one cause and a slow item holds up no other.
    """

    def __init__(self, count: int, first_batch: int | None = None) -> None:
        self.unfinished = count
        self._count = count
        self._first_batch = first_batch or _MAX_BATCH
        self._finished = bytearray(count)
        self._next_fresh = 0
        self._returned: deque[int] = deque()
        self._retries: dict[int, None] = {}
        self._deaths: Counter[int] = Counter()
        self._copies: Counter[int] = Counter()
        self._recent: deque[tuple[int, float]] = deque(maxlen=16)  # items and seconds of each call

    @property
    def waiting(self) -> int:
        return self._count - self._next_fresh + len(self._returned)

    @property
    def has_retries(self) -> bool:
        return bool(self._retries)

    def take_retry(self) -> int:
        index = next(iter(self._retries))
        del self._retries[index]
        return index

    def take(self, workers: int) -> list[int]:
        size = min(self._batch_size(workers), self.waiting)
        batch = [self._returned.popleft() for _ in range(min(size, len(self._returned)))]
        fresh = range(self._next_fresh, self._next_fresh + size - len(batch))
        self._next_fresh = fresh.stop
        return [index for index in (*batch, *fresh) if not self._finished[index]]

    def _batch_size(self, workers: int) -> int:
        """The next batch's size: large while much is left, then smaller, so that the workers finish together."""
        share = math.ceil(self.waiting / (2 * workers))
        if not self._recent:
            return min(math.ceil(share / 2), self._first_batch)
        items, seconds = map(sum, zip(*self._recent, strict=True))
        rate = items / max(seconds, 1e-9)
        wanted = min(max(share, rate * _MIN_CALL_SECONDS), rate * _CALL_SECONDS)
        return max(1, min(int(wanted), math.ceil(self.waiting / workers), _MAX_BATCH))

    def finish(self, index: int) -> bool:
        """Marks the item as finished. Returns False if it was already, so that this result is a duplicate."""
        if self._finished[index]:
            return False
        self._finished[index] = True
        self._retries.pop(index, None)
        self.unfinished -= 1
        return True

    def record_time(self, items: int, seconds: float) -> None:
        self._recent.append((items, seconds))

    def give_back(self, indices: Iterable[int]) -> None:
        """Queues again the items that a worker did not get to."""
        self._returned.extend(index for index in self.needed(indices) if index not in self._retries)

    def record_failure(self, indices: Iterable[int]) -> list[int]:
        """Counts a worker's death against its items. Returns those with no attempt left, and retries the others."""
        needed = self.needed(indices)
        self._deaths.update(needed)
        self._retries.update(dict.fromkeys(index for index in needed if self._deaths[index] < ATTEMPTS))
        return [index for index in needed if self._deaths[index] >= ATTEMPTS]

    def speculate(self, indices: Iterable[int]) -> None:
        """Queues a silent worker's items for a second worker. The first may still answer."""
        needed = self.needed(indices)
        self._copies.update(needed)
        self._retries.update(dict.fromkeys(needed))

    def copies(self, index: int) -> int:
        return self._copies[index]

    def needed(self, indices: Iterable[int]) -> list[int]:
        return [index for index in indices if not self._finished[index]]

    def abandon(self) -> None:
        """Marks all items as finished, so that results still in flight are dropped as duplicates."""
        self._finished = bytearray(b"\1") * self._count
        self.unfinished = 0
