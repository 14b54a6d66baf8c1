"""Values that are computed once, from any thread."""

import threading
from collections.abc import Callable, Hashable
from typing import Any


class Memo:
    """With `most`, only so many of the latest are kept. Different keys are computed at the same time."""

    def __init__(self, most: int | None = None) -> None:
        self._slots: dict[Hashable, tuple[threading.Lock, list[Any]]] = {}
        self._lock, self._most = threading.Lock(), most

    def get[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        with self._lock:
            lock, held = self._slots[key] = self._slots.pop(key) if key in self._slots else (threading.Lock(), [])
            if self._most and len(self._slots) > self._most:
                del self._slots[next(iter(self._slots))]
        with lock:
            if not held:
                held.append(compute())
        value: Value = held[0]
        return value
