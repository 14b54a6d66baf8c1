"""The scenes of a sweep, listed only a little ahead of the workers."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence

from infocons_dist.files.scene_refs import SceneRef

_SCENES_AHEAD, _BYTES_AHEAD = 256, 32 << 20

Span = Sequence[SceneRef]


class Feed:
    """Spans of scenes, which can be gone through once. `known` is their number, if that is known without listing."""

    def __init__(self, spans: Iterable[Span], known: int | None = None) -> None:
        self.total = known  # None until all are listed
        self._spans, self._listed = iter(spans), 0
        self._ahead: deque[Span] = deque()
        size = 0
        while self.total is None and self._listed < _SCENES_AHEAD and size < _BYTES_AHEAD and (span := self._next()):
            self._ahead.append(span)
            size += sum(scene.nbytes for scene in span)

    def has_fewer_than(self, count: int) -> bool:
        return self.total is not None and self.total < count

    def __iter__(self) -> Iterator[Span]:
        while span := self._ahead.popleft() if self._ahead else self._next():
            yield span

    def _next(self) -> Span:
        span = next(filter(None, self._spans), ())
        self._listed += len(span)
        if not span:
            self.total = self._listed
        return span
