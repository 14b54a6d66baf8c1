"""What every kind of container offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Any, BinaryIO, ClassVar, NamedTuple

from numpy.typing import NDArray

from infocons_dist.errors import InputError
from infocons_dist.files.tiled import TiledImage

Content = bytes | NDArray[Any] | TiledImage  # an image file's bytes, or pixels

_FIRST_SPAN, _SPAN_MEMBERS, _SPAN_BYTES = 16, 256, 16 << 20


class Member(NamedTuple):
    """A scene in a container."""

    name: str  # what follows the #. It is empty for a fault of the container as a whole.
    place: Any = None  # where the container's reader finds it
    content: Content | InputError | None = None  # if listing it has read it already, or has shown that it is bad

    @property
    def nbytes(self) -> int:
        return nbytes_of(self.content)


def nbytes_of(content: object) -> int:
    return len(content) if isinstance(content, bytes) else getattr(content, "nbytes", 0)


Span = list[Member]  # neighbours, which one reader should read in order


class Reader(ABC):
    """An open container. One reader either lists or reads, since both move through the file.

    Messages of its errors do not name the file.
    """

    read_ahead: ClassVar[int] = 1 << 20  # bytes in one request to an object store
    patience: float | None = None  # seconds for which the present read waits out an outage

    def __init__(self, stream: BinaryIO, path: str, closing: ExitStack) -> None:
        self._stream, self._path, self._closing = stream, path, closing

    @abstractmethod
    def spans(self) -> Iterator[Span]:
        """The members, a few at a time, in the file's order. Damage raises an error after all that can be listed."""

    @abstractmethod
    def read(self, place: Any) -> Content:
        """A member's content. Any order is right, and the file's own order reads nothing twice."""

    @property
    def names_other_files(self) -> bool:
        """Whether a member may change while the container does not."""
        return False


def in_spans(members: Iterable[Member]) -> Iterator[Span]:
    """The members in spans of a bounded size. Those before an error are not lost."""
    span: Span = []
    size, most = 0, _FIRST_SPAN  # the first is also listed just to see whether there is any
    try:
        for member in members:
            span.append(member)
            size += member.nbytes
            if len(span) >= most or size >= _SPAN_BYTES:
                yield span
                span, size, most = [], 0, _SPAN_MEMBERS
    except Exception:
        yield span
        raise
    yield span
