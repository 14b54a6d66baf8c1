"""Starting a private Ray, or joining a cluster.

Ray's defaults listen on every interface and probe cloud metadata addresses. No public option stops that, so a few of
its private names are replaced while it starts. The version is pinned, and tests/distributed/test_startup.py watches it.
"""

import ipaddress
import logging
import os
import secrets
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import ray
from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]
from ray.exceptions import AuthenticationError

from infocons_dist.distributed.runtime import reaper
from infocons_dist.distributed.runtime.jobs import ONE_THREAD, ClusterError
from infocons_dist.stopping import Unfinished, ending_at_once, postponing_signals

log = logging.getLogger(__name__)

_NO_REPORTS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": ""}
_PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback only, on Linux too
    "RAY_AUTH_MODE": "token",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_free_objects_period_milliseconds": "0",  # at once, so that the next scene gets the same warm pages
    "RAY_task_events_report_interval_ms": "0",  # only a dashboard would read these two
    "RAY_enable_metrics_collection": "0",
    "RAY_worker_niceness": "0",  # at Ray's 15, any other busy program takes nearly all of a worker's core
    "SPT_NOENV": "1",  # or a process's title overwrites its environment, by which the reaper knows it
}


@contextmanager
def ray_session(address: str | None, cpus: int) -> Iterator[None]:
    """Starts or joins Ray for the length of the context. One that the caller started is used, and left running."""
    if ray.is_initialized():
        _check_same_cluster(address)
        yield
        return
    with ExitStack() as stack:
        stack.callback(_reload_settings)
        folder = None if address else stack.enter_context(_private_folder())
        stack.callback(ray.shutdown)
        with patch.dict(os.environ, _NO_REPORTS):  # Ray's processes inherit it; the caller gets theirs back
            if folder:
                _start_private(cpus, folder)
            elif address:
                _join(address)
        yield


def _check_same_cluster(address: str | None) -> None:
    if address in (None, "auto") or ray.util.client.ray.is_connected():
        return
    if address != (joined := ray.get_runtime_context().gcs_address):
        raise ClusterError(f"this process is already connected to Ray at {joined}, so it cannot join {address}")


def _start_private(cpus: int, folder: str) -> None:
    os.environ.update(_PRIVATE | ONE_THREAD | {"RAY_AUTH_TOKEN": secrets.token_hex(32), reaper.MARK: folder})
    _reload_settings()
    group = 0 if sys.platform == "linux" else None  # elsewhere Ray ends its servers through the group
    with (
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),  # Ray read the variable when it was imported
        patch("ray._private.node.Node.start_api_server", _nothing),  # the dashboard, which does the probing
        patch("ray._private.node.Node.start_monitor", _nothing),  # the autoscaler
        patch("ray._private.node.Node.start_log_monitor", _nothing),
        # A signal to the process group must not end the servers under the driver, which would wait for them.
        patch("ray._private.services.ConsolePopen", partial(ray._private.services.ConsolePopen, process_group=group)),
    ):
        if not ipaddress.ip_address(own := ray.util.get_node_ip_address()).is_loopback:
            raise ClusterError(f"embedded Ray would listen on {own}, not on loopback; workers=0 needs no Ray")
        try:
            # Stating that there are no accelerators spares the search for them, which may ask a metadata server.
            _init(address="local", num_cpus=cpus, num_gpus=0, resources={"TPU": 0}, _temp_dir=folder)
        except Exception as error:  # Ray raises a plain Exception when its raylet does not come up
            cause = " ".join(str(error).split())[:200]
            raise Unfinished(
                f"Ray did not start, so the work is unfinished; workers=0 needs no Ray ({cause})"
            ) from error


def _join(address: str) -> None:
    os.environ.setdefault("RAY_gcs_server_port_wait_time_s", "1")  # counts tries; by default they take many minutes
    _reload_settings()
    log.info("Joining Ray at %s.", address)
    try:
        _init(address=address)
    except AuthenticationError as error:
        advice = "set RAY_AUTH_TOKEN, or RAY_AUTH_MODE=disabled if it has none"
        raise ClusterError(f"{address}: the cluster's token is missing or wrong; {advice}") from error
    except (OSError, ImportError, RuntimeError, ValueError) as error:  # a version mismatch is among them
        raise ClusterError(f"cannot join Ray at {address}: {' '.join(str(error).split())}") from error


def _init(**options: Any) -> None:
    connect = postponing_signals([signal.SIGINT])(ray._private.worker.connect)  # interrupted, it crashes later
    with (
        ending_at_once(),  # a launcher signals Ray's servers too, and its core would wait for them
        patch("ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),  # it uploads the current directory
        patch("ray._private.worker.listen_error_messages", _nothing),  # it prints where the results go
        patch("ray._private.utils.set_sigterm_handler", _nothing),  # it ends Ray before the last commit
        patch("ray._private.ray_constants.RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),  # it prints a stack on SIGTERM
        patch("ray._private.worker.connect", connect),
    ):
        ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)


def _reload_settings() -> None:
    """Makes Ray's core read the environment again. By itself it does so once in a process."""
    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()


def _nothing(*_: object, **__: object) -> None:
    pass


@contextmanager
def _private_folder() -> Iterator[str]:
    """A folder for Ray's sockets and logs. It is not in TMPDIR, since a socket's path may have only about 100 bytes."""
    folder = tempfile.mkdtemp(prefix="infocons-", dir=os.environ.get("RAY_TMPDIR", "/tmp"))
    command = [sys.executable, "-P", reaper.__file__, folder]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True)
    try:
        yield folder
    finally:
        process.communicate(b"\n")
