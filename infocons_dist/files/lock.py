"""One writer a run: a file lock on a disk, an expiring lease on an object store."""

import logging
import os
import random
import re
import socket
import time
import uuid
from pathlib import Path
from typing import Protocol

import filelock

from infocons_dist.errors import InputError
from infocons_dist.files.locations import named_errors
from infocons_dist.files.store import Store

log = logging.getLogger(__name__)

LEASE_SECONDS = 30.0
RENEW_SECONDS = 3.0
_LEASES = "leases"
_LEASE = re.compile(r"[0-9a-f]{32}\.lease")


class Lock(Protocol):
    """The right to write a dataset, held from construction until `release`."""

    def renew(self) -> None:
        """Keeps the lock, or raises if another writer has it. Call it every `RENEW_SECONDS` and before a change."""

    def release(self) -> None: ...


def lock(store: Store) -> Lock:
    return FileLock(store) if store.is_local else Lease(store)


def _taken(store: Store) -> InputError:
    return InputError(f"{store.location}: another process is writing this run; wait for it, or choose another folder")


class FileLock:
    """A lock on a local file. The kernel releases it when the process ends, however that happens."""

    def __init__(self, store: Store) -> None:
        path = Path(store.path("run.lock"))
        with named_errors(store.location):
            path.parent.mkdir(parents=True, exist_ok=True)
            self._lock = filelock.FileLock(path, thread_local=False)
            try:
                self._lock.acquire(blocking=False)
            except filelock.Timeout:
                raise _taken(store) from None

    def renew(self) -> None:
        pass

    def release(self) -> None:
        self._lock.release()


class Lease:
    """A lock on an object store.

    Each writer puts down a file of its own, then lists the folder, and goes on only if no other is fresh.

    S3 and GCS list every finished write, so of two writers at least one sees the other. Ages are differences between
    the store's own time stamps, so the writers' clocks do not matter.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._name = f"{_LEASES}/{uuid.uuid4().hex}.lease"
        first_seen: dict[str, float] = {}
        while rivals := store.patiently(self._claim):
            store.patiently(self.release)
            if not first_seen:
                log.warning("%s: waiting up to %.0f s for another writer's lease to end", store.location, LEASE_SECONDS)
            if any(first_seen.setdefault(name, stamp) != stamp for name, stamp in rivals.items()):
                raise _taken(store)  # it was renewed, so its writer lives
            time.sleep(random.uniform(0.2, 1.0))  # two that started together must not stay in step

    def renew(self) -> None:
        held = self._store.has(self._name)  # a successor deletes it
        if held and time.time() - self._renewed < LEASE_SECONDS / 2:
            self._write()
        elif not held or self._claim():  # after a long pause, a successor may be just arriving
            self.release()
            raise InputError(f"{self._store.location}: this process lost its lease to another writer")

    def release(self) -> None:
        self._store.delete(self._name)

    def _write(self) -> None:
        began = time.time()
        self._store.write(self._name, f"process {os.getpid()} on {socket.gethostname()}\n".encode())
        self._renewed = began

    def _claim(self) -> dict[str, float]:
        """Writes this lease and deletes expired ones. Returns the time stamps of the others."""
        self._write()
        files = [file for file in self._store.files(_LEASES) if _LEASE.fullmatch(file.base_name)]
        stamps = {f"{_LEASES}/{file.base_name}": file.mtime_ns / 1e9 for file in files}
        if (now := stamps.pop(self._name, None)) is None:
            raise _taken(self._store)
        for name in [name for name, stamp in stamps.items() if now - stamp > LEASE_SECONDS]:
            self._store.delete(name)
            del stamps[name]
        return stamps
