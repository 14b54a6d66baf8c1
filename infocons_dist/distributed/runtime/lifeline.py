"""Noticing that the driver's own Ray node, or the cluster's head, is gone.

Ray's core ends the process with code 1, and no word, as soon as it next needs either. So this is asked first,
which lets the run commit. If the loss comes in between, the command line's supervisor still names it.
"""

import select
import socket
import time
from typing import Any

import ray
from ray.exceptions import RayError

from infocons_dist.stopping import Unfinished, seconds_since_signal

_HEAD_SECONDS = 30  # Ray's core gives up after 60


class Lifeline:
    def __init__(self) -> None:
        self._node: Any = ray._private.worker._global_node  # None through ray://, where a loss is an exception
        self._cause: str | None = None
        self._socket = None
        if self._node and hasattr(socket, "AF_UNIX"):  # an idle connection, which closes when the raylet ends
            self._socket = socket.socket(socket.AF_UNIX)
            self._socket.connect(self._node.plasma_store_socket_name)
            self._closed = select.poll()
            self._closed.register(self._socket, select.POLLIN)

    def check_node(self) -> None:
        """Raises `Unfinished` if one of Ray's servers on this machine has ended. It takes microseconds."""
        if not self._cause and self._socket and self._closed.poll(0):
            self._cause = "Ray's raylet on this machine has died"
        if not self._cause and self._node and any(name == "gcs_server" for name, _ in self._node.dead_processes()):
            self._cause = "Ray's control server on this machine has died"
        if self._cause:
            raise Unfinished(self._cause)

    def check(self) -> None:
        """Raises `Unfinished` if this node or the head is gone. It asks the head."""
        self.check_node()
        deadline = time.monotonic() + _HEAD_SECONDS
        while self._node and not self._head_answers():
            if time.monotonic() > deadline or seconds_since_signal():  # a launcher signals the head too
                self._cause = f"the cluster's head at {self._node.gcs_address} does not answer"
            self.check_node()

    def _head_answers(self) -> bool:
        try:
            self._node.get_gcs_client().internal_kv_exists(b"infocons", None, timeout=1)
        except RayError:
            time.sleep(0.1)
            return False
        return True

    def close(self) -> None:
        if self._socket:
            self._socket.close()
            self._socket = None
