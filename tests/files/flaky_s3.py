"""An S3 server on loopback that goes out of service when it is told to."""

import logging
import re
import threading
import time
from contextlib import contextmanager

from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

SLOW_DOWN = b"<Error><Code>SlowDown</Code><Message>Please reduce your request rate.</Message></Error>"


class FlakyS3:
    def __init__(self) -> None:
        self.requests: list[str] = []  # "GET /bucket/key?query", of those that were served
        self.refused = 0
        self.was_signed = False  # the last request
        self._s3 = DomainDispatcherApplication(create_backend_app)
        self.fail()

    def fail(self, at="$^", seconds=0.0, status="503 Slow Down", only="", takes_effect=False) -> None:
        """Refuses the requests that match `only` for `seconds`, from the first one that matches `at`.

        With `takes_effect`, they are carried out all the same, as when an answer is lost.
        """
        self._at, self._seconds, self._status, self._only, self._takes_effect = at, seconds, status, only, takes_effect
        self._until = None

    def __call__(self, environ, start_response):
        request = f"{environ['REQUEST_METHOD']} {environ['PATH_INFO']}?{environ['QUERY_STRING']}"
        self.was_signed = "HTTP_AUTHORIZATION" in environ
        if self._until is None and re.search(self._at, request):
            self._until = time.monotonic() + self._seconds
        if time.monotonic() >= (self._until or 0) or not re.search(self._only, request):
            self.requests.append(request)
            return self._s3(environ, start_response)
        if self._takes_effect:
            list(self._s3(environ, lambda *_: None))
        self.refused += 1
        body = SLOW_DOWN if self._status.startswith("503") else b""
        start_response(self._status, [("Content-Length", str(len(body)))])
        return [] if request.startswith("HEAD") else [body]


@contextmanager
def serving():
    """The server, and its address. Like every moto server of one process, it has the same buckets as the others."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, flaky := FlakyS3(), threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield flaky, f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
