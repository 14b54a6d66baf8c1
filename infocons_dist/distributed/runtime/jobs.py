"""What a worker can be asked to do, and what can go wrong with it. Nothing here needs Ray."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any, Protocol

from infocons_dist.errors import InputError
from infocons_dist.search.match import Match, Query
from infocons_dist.search.problem import Problem

# A worker has one core. Libraries size their thread pools from these when they are imported.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)


@cache
def own_version() -> str:
    return version("infocons-dist")


class ClusterError(InputError):
    """The cluster cannot do any work as it is set up. No scene is the cause."""


class FinderLike(Protocol):
    """What this package needs of a finder."""

    def files_in(self, sources: Any) -> list[Any]: ...

    def read(self, scene: Any) -> Any: ...

    def problem(self, scene: Any, query: Query) -> Problem[Match]: ...

    @property
    def pose_fields(self) -> tuple[str, ...]: ...

    @property
    def vector_width(self) -> int: ...

    @property
    def description(self) -> dict[str, Any]: ...


@dataclass(frozen=True, eq=False)
class Job:
    """Each worker calls `prepare(model, *arguments)` once, and what that returns on each of its items.

    The model is sent once for all the jobs in a row that share it, so it must not change. Only if the job
    `is_repeatable` may an item be started a second time, when its worker is silent or has died. If it
    `may_be_slow`, a silent worker is waited for all the same.
    """

    prepare: Callable[..., Callable[[Any], Any]]
    model: Any = None
    arguments: tuple[Any, ...] = ()
    is_repeatable: bool = True
    may_be_slow: bool = False

    def start(self) -> Callable[[Any], Any]:
        return self.prepare(self.model, *self.arguments)


@dataclass(frozen=True)
class Crash:
    """The result of an item that killed every worker that tried it."""

    message: str
