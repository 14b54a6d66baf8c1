"""Which items are still to do, in what batches, and which were in flight when a worker died. Needs no Ray."""

import math
from bisect import bisect
from collections import Counter, deque
from collections.abc import Container, Hashable, Iterable
from itertools import islice
from typing import NamedTuple

ATTEMPTS = 3
_CALL_SECONDS = 0.25  # a call costs about a millisecond
_MIN_CALL_SECONDS = 0.004
_WORTH_SPLITTING = 0.05  # seconds of work in a span
_WORTH_PREPARING = 0.015  # the same in one with a locality
_MAX_BATCH = 1024
_LOOK_AHEAD = 64  # spans among which a worker's own localities are sought

Held = set[tuple[Hashable, Hashable]]  # a worker and a locality


class _Span(NamedTuple):
    first: int
    skip_seconds: float
    locality: Hashable


class WorkQueue:
    """Items are known by their index. Each is finished once, whatever number of workers has run it.

    An item that was in flight on a dead or silent worker is retried first, and alone, so that the next
    death has one cause and a slow item holds up no other.

    A span is items that one worker should do in order, such as the frames from one key frame to the next. The worker
    that begins one owns it. Only one that has nothing else to do takes over the second half of what is left.

    A span may have a locality, which a worker prepares once. `held` says who has prepared which, and outlasts the
    queue. A worker is given those first.
    """

    def __init__(self, count: int, first_batch: int | None = None, held: Held | None = None) -> None:
        self.unfinished, self._held = 0, set() if held is None else held
        self._first_batch = first_batch or _MAX_BATCH
        self._finished = bytearray()
        self._fresh: deque[tuple[range, bool]] = deque()  # items, and whether they are a span
        self._unowned = 0  # how many those are
        self._owned: dict[Hashable, range] = {}
        self._spans = [_Span(0, 0.0, None)]
        self._returned: deque[int] = deque()
        self._retries: dict[int, None] = {}
        self._deaths: Counter[int] = Counter()
        self._copies: Counter[int] = Counter()
        self._recent: deque[tuple[int, float]] = deque(maxlen=16)  # items and seconds of each call
        self.extend(count)

    def extend(self, count: int, is_span: bool = False, skip_seconds: float = 0.0, locality: Hashable = None) -> None:
        """Adds items, which get the next indices. A worker that begins within a span pays to skip each one before."""
        if (is_span and count > 1) or locality != self._spans[-1].locality:
            self._spans.append(_Span(len(self._finished), skip_seconds, locality))
        if count:
            self._fresh.append((range(len(self._finished), len(self._finished) + count), is_span))
        self._finished.extend(bytes(count))
        self._unowned += count
        self.unfinished += count

    def is_running_low(self, workers: int) -> bool:
        """Whether too few items are queued to give each worker a span of its own, and two full batches."""
        batch = min(max(self._rate * _CALL_SECONDS, 1), _MAX_BATCH)
        spans_ahead = sum(is_span for _, is_span in islice(self._fresh, workers))
        return self._unowned <= 2 * workers * batch or 0 < spans_ahead == len(self._fresh) < workers

    @property
    def waiting(self) -> int:
        return self._unowned + sum(map(len, self._owned.values())) + len(self._returned)

    @property
    def has_retries(self) -> bool:
        return bool(self._retries)

    def take_retry(self) -> int:
        index = next(iter(self._retries))
        del self._retries[index]
        return index

    def take(self, workers: int, worker: Hashable = None, is_idle: bool = True) -> list[int]:
        """The next batch for `worker`, one of so many. It is empty if the rest is better left to its owners."""
        size = min(self._batch_size(workers), self.waiting)
        batch = [self._returned.popleft() for _ in range(min(size, len(self._returned)))]
        if is_idle and not (batch or self._fresh or worker in self._owned):
            self._split_longest_span(worker)
        while len(batch) < size and (worker in self._owned or self._fresh):
            batch += self._take_fresh(size - len(batch), worker)
        return self.needed(batch)

    def release_spans(self, but_of: Container[Hashable]) -> None:
        """Frees the spans of all other workers, which have died or are silent."""
        for worker in [worker for worker in self._owned if worker not in but_of]:
            self._put_back(self._owned.pop(worker), is_span=True)

    def _take_fresh(self, count: int, worker: Hashable) -> range:
        if worker in self._owned:
            items, is_span = self._owned.pop(worker), True
        else:
            ahead = islice(self._fresh, _LOOK_AHEAD if self._held else 0)
            at = next((at for at, (items, _) in enumerate(ahead) if self._holds(worker, items)), 0)
            items, is_span = self._fresh[at]
            del self._fresh[at]
            self._unowned -= len(items)
        if (locality := self._span_of(items).locality) is not None:
            self._held.add((worker, locality))
        if (rest := items[count:]) and is_span:
            self._owned[worker] = rest
        elif rest:
            self._put_back(rest, is_span=False)
        return items[:count]

    def _put_back(self, items: range, is_span: bool) -> None:
        self._fresh.appendleft((items, is_span))
        self._unowned += len(items)

    def _split_longest_span(self, worker: Hashable) -> None:
        """Gives the worker half of it, unless its owner would finish before the worker had got there."""
        owner, items = max(
            self._owned.items(),
            key=lambda pair: len(pair[1]) * (1 + 2 * self._holds(worker, pair[1])),
            default=(None, range(0)),
        )
        first, skip_seconds, locality = self._span_of(items)
        least = _WORTH_SPLITTING if locality is None else _WORTH_PREPARING * (not self._holds(worker, items))
        if len(items) > self._rate * (least + skip_seconds * (items.stop - first)):
            del self._owned[owner]
            halves = {owner: items[: len(items) // 2], worker: items[len(items) // 2 :]}
            self._owned |= {one: half for one, half in halves.items() if half}

    def _span_of(self, items: range) -> _Span:
        return self._spans[bisect(self._spans, items.start, key=lambda span: span.first) - 1]

    def _holds(self, worker: Hashable, items: range) -> bool:
        return (worker, self._span_of(items).locality) in self._held

    @property
    def _rate(self) -> float:
        """The items that one worker does in a second; 0 until that is known."""
        return sum(items for items, _ in self._recent) / max(sum(seconds for _, seconds in self._recent), 1e-9)

    def _batch_size(self, workers: int) -> int:
        """The next batch's size: large while much is left, then smaller, so that the workers finish together."""
        is_search = self._spans[-1].locality is not None  # its tasks differ in cost, and the next stage waits for all
        share = math.ceil(self.waiting / ((8 if is_search else 2) * workers))
        if not self._recent:
            return min(math.ceil(share / 2), self._first_batch)
        rate = self._rate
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
        self._finished = bytearray(b"\1") * len(self._finished)
        self.unfinished = 0
