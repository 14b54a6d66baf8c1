"""The actors: hiring them, checking them when they answer, replacing them, and saying when there are too few."""

import logging
import time
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.exceptions import RayActorError, RayError, RayTaskError

from infocons_dist.distributed.runtime.jobs import ClusterError
from infocons_dist.distributed.runtime.work_queue import Backlog
from infocons_dist.distributed.runtime.worker import Worker, versions

log = logging.getLogger(__name__)

_FIRST_NOTICE_SECONDS = 10.0
_NOTICE_SECONDS = 60.0


@dataclass(frozen=True)
class Call:
    reply: Any  # Ray's reference to it
    backlog: Backlog
    indices: list[int]
    alone: bool


@dataclass(eq=False)
class Member:
    """The driver's view of one actor, which answers its calls in order."""

    actor: Any
    is_stand_in: bool
    greeting: Any = None  # awaited; only an actor that has answered it gets work
    place: str = ""  # known from its first answer
    calls: deque[Call] = field(default_factory=deque)
    since: float = 0.0  # when it began on what is awaited
    is_overdue: bool = False
    job_number: int | None = None
    model_number: int | None = None

    @property
    def awaited(self) -> Any:
        return self.greeting or (self.calls[0].reply if self.calls else None)

    def greet(self) -> None:
        self.greeting, self.since = self.actor.greet.remote(), time.monotonic()


class Pool:
    """Keeps `size` actors, or one for each CPU that the cluster has at the time."""

    def __init__(self, size: int | None) -> None:
        self.members: list[Member] = []
        self.size = size or 1
        self._follows_cluster = size is None
        self._actor_class: Any = ray.remote(Worker)
        self._versions = versions()
        self._next_notice: float | None = None
        self.staff()

    def available(self) -> list[Member]:
        answering = [member for member in self.members if not (member.greeting or member.is_overdue)]
        return [member for member in answering if not member.is_stand_in] or answering

    def staff(self) -> None:
        if self._follows_cluster:
            self.size = max(1, _cluster_cpus())
        regulars = [member for member in self.members if not member.is_stand_in]
        for _ in range(self.size - len(regulars)):
            self._hire(is_stand_in=False)
        for member in [member for member in regulars if not member.place][: max(0, len(regulars) - self.size)]:
            self.dismiss(member)
        self._keep_stand_in([member for member in self.members if member.place])

    def _keep_stand_in(self, started: list[Member]) -> None:
        """Silent workers keep their CPUs, since they may be merely slow. If all are silent, one more asks for none."""
        stand_ins = [member for member in self.members if member.is_stand_in]
        if started and all(member.is_overdue for member in started) and all(member.place for member in stand_ins):
            self._hire(is_stand_in=True)
        elif any(not member.is_stand_in for member in self.available()):
            for member in stand_ins:
                if not member.calls:
                    self.dismiss(member)

    def _hire(self, is_stand_in: bool) -> None:
        member = Member(self._actor_class.options(num_cpus=0 if is_stand_in else 1).remote(), is_stand_in)
        member.greet()
        self.members.append(member)

    def dismiss(self, member: Member) -> None:
        ray.kill(member.actor)
        self.members.remove(member)

    def close(self) -> None:
        while self.members and ray.is_initialized():  # or `ray.kill` would start Ray anew
            self.dismiss(self.members[0])

    def roll_call(self) -> None:
        """A worker seldom fails alone. An idle one on the same lost node must not take work and have it blamed."""
        for member in self.members:
            if member.awaited is None:
                member.greet()

    def answered(self, timeout: float) -> list[Member]:
        """Those whose next answer or failure has arrived; waits for the first."""
        awaited = {member.awaited: member for member in self.members if member.awaited is not None}
        ready, rest = ray.wait(list(awaited), timeout=timeout)
        if ready and rest:
            ready += ray.wait(rest, num_returns=len(rest), timeout=0)[0]
        return [awaited[reference] for reference in ready]

    def welcome(self, member: Member) -> None:
        """Take its answer to the greeting."""
        try:
            place, theirs = ray.get(member.greeting)
        except RayError as error:
            self.dismiss(member)
            if isinstance(error, RayTaskError) or (isinstance(error, RayActorError) and error.actor_init_failed):
                raise ClusterError(f"a worker cannot start; is infocons-dist on every node? {gist(error)}") from error
            log.warning("lost an idle worker (%s); starting another", member.place or gist(error))
            return
        for name, ours in self._versions.items():
            if theirs.get(name) != ours:
                self.dismiss(member)
                raise ClusterError(f"version mismatch: {name} is {ours} here, but {theirs.get(name)} in {place}")
        member.greeting, member.place, member.is_overdue = None, place, False

    def report_shortage(self) -> None:
        """Ray leaves an actor pending for ever, without a word, if no node has room for it."""
        started = sum(bool(member.place) and not member.is_stand_in for member in self.members)
        now = time.monotonic()
        if started >= self.size:
            self._next_notice = None
        elif self._next_notice is None:
            self._next_notice = now + _FIRST_NOTICE_SECONDS
        elif now >= self._next_notice:
            self._next_notice = now + _NOTICE_SECONDS * (10 if started else 1)
            message = "waiting for capacity: %d of %d workers have started, and the cluster has %d CPUs"
            log.warning(message, started, self.size, _cluster_cpus())


def _cluster_cpus() -> int:
    return int(ray.cluster_resources().get("CPU", 0))


def gist(error: BaseException) -> str:
    """Ray's messages hold whole tracebacks, and end with the cause."""
    return str(error).strip().rpartition("\n")[2][:300]
