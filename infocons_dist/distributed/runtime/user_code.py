"""A user's function on a worker, where it behaves as it does in the driver. Nothing here needs a running Ray."""

import os
import pickle
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from ray import cloudpickle

from infocons_dist.distributed.runtime.jobs import ClusterError, Job


def job_of(function: Callable[[Any], Any], is_repeatable: bool) -> Job:
    """The job that calls `function` in the driver's present folder, with the driver's import path.

    It travels as a plain pickle, since arrays from Ray's object store are read-only. It is not sent as the model,
    which workers keep, since its data may change.
    """
    return Job(_unpacked, None, (packed(function), str(Path.cwd()), list(sys.path)), is_repeatable)


def packed(work: Any) -> bytes:
    try:
        return bytes(cloudpickle.dumps(work))
    except (TypeError, pickle.PicklingError) as error:
        raise ClusterError(f"the work cannot be sent between processes: {error}; workers=0 runs it here") from error


def _unpacked(_: None, function: bytes, folder: str, import_path: list[str]) -> Any:
    with suppress(OSError):  # another node need not have it
        os.chdir(folder)
    sys.path += [entry for entry in import_path if entry not in sys.path]
    try:
        return pickle.loads(function)
    except Exception as error:
        raise ClusterError(f"a worker cannot load the work; is its code on every node? {error!r}") from None


class Raised:
    """An exception on its way to the driver.

    Pickle would call its class with its `args`, which many classes do not take, and fails on parts such as locks.
    """

    def __init__(self, error: BaseException) -> None:
        self._trace = "".join(traceback.format_exception(error)).rstrip()
        self._kind = next(kind for kind in type(error).__mro__ if _survives(kind))
        self._builtin: Any = next(kind for kind in self._kind.__mro__ if kind.__module__ == "builtins")
        arguments = cast(Any, self._builtin).__reduce__(error)[1]  # an OSError's file name is not among its `args`
        self._arguments = [part if _survives(part) else repr(part) for part in arguments]
        self._attributes = {name: part if _survives(part) else repr(part) for name, part in vars(error).items()}
        self._whole = error if _arrives_unchanged(error) else None

    def rebuilt(self) -> BaseException:
        error: Any = self._whole
        if error is None:
            error = self._builtin.__new__(self._kind, *self._arguments)
            self._builtin.__init__(error, *self._arguments)
            vars(error).update(self._attributes)
        error.__cause__ = OnWorker(self._trace)
        return cast(BaseException, error)


class OnWorker(Exception):
    """The traceback that an exception had on the worker."""


def _survives(value: Any) -> bool:
    with suppress(Exception):
        pickle.loads(cloudpickle.dumps(value))
        return True
    return False


def _arrives_unchanged(error: BaseException) -> bool:
    with suppress(Exception):
        copy = pickle.loads(cloudpickle.dumps(error))
        return type(copy) is type(error) and str(copy) == str(error)
    return False
