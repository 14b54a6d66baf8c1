"""Waiting for an object store that is out of service.

PyArrow reports what a store answered only in the text of its error, so faults are told apart by that.
"""

import logging
import random
import re
import time
from collections.abc import Callable

from infocons_dist.errors import InputError
from infocons_dist.stopping import Unfinished, check_signals, seconds_since_signal

log = logging.getLogger(__name__)


OUTAGE_SECONDS = 900.0
SECONDS_AFTER_SIGNAL = 10.0  # for the last commit; a launcher kills soon after
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
_NOTICE_SECONDS = 60.0

_PASSING = re.compile(
    r"AWS Error (NETWORK_CONNECTION|SLOW_DOWN|THROTTLING|SERVICE_UNAVAILABLE|INTERNAL_FAILURE|REQUEST_TIMEOUT)"
    r"|HTTP status (5(?!01)\d\d|408|429)|InternalError|retry-policy-exhausted|Status\((UNAVAILABLE|DEADLINE_EXCEEDED)"
)
# An unknown host, a bad certificate or no credentials. These pass only where the store has answered before.
_MISCONFIGURED = re.compile(r"curlCode: (6|60|77),|CURL error \[(6|60|77)\]|OAuth2 access token")
_OF_ONE_FILE = re.compile(r"AWS Error (ACCESS_DENIED|NO_SUCH_KEY|INVALID_OBJECT_STATE)|InvalidObjectState")

_have_answered: set[str] = set()
_next_notice: dict[str, float] = {}


def patiently[Result](action: Callable[[], Result], bucket: str | None, seconds: float | None = None) -> Result:
    """What `action` returns, tried again and again while the store is out of service. It must be safe to repeat.

    `bucket` is None for a local disk. After `seconds`, by default `OUTAGE_SECONDS`, it raises `Unfinished`.
    """
    if bucket is None:
        return action()
    began, pause, patience = time.monotonic(), _FIRST_PAUSE, OUTAGE_SECONDS if seconds is None else seconds
    while True:
        try:
            result = action()
        except InputError as error:
            if not _may_pass(str(error.__cause__), bucket):
                raise
            waited = time.monotonic() - began
            if waited >= patience or seconds_since_signal() > SECONDS_AFTER_SIGNAL:
                raise Unfinished(f"{error} (still, after {waited:.0f} s)") from None
            if seconds is None and pause > 8 * _FIRST_PAUSE:  # single requests fail all the time
                _announce(error, bucket)
        else:
            _have_answered.add(bucket)
            return result
        check_signals()
        time.sleep(random.uniform(pause / 2, pause))  # workers must not all come back at once
        pause = min(2 * pause, _LONGEST_PAUSE)


def is_of_one_file(error: InputError) -> bool:
    """Whether a store's error says that one file is missing or forbidden, and nothing about the others."""
    cause = error.__cause__
    return isinstance(cause, FileNotFoundError | PermissionError) or bool(_OF_ONE_FILE.search(str(cause)))


def _may_pass(cause: str, bucket: str) -> bool:
    return bucket in _have_answered if _MISCONFIGURED.search(cause) else bool(_PASSING.search(cause))


def _announce(error: InputError, bucket: str) -> None:
    if (now := time.monotonic()) >= _next_notice.get(bucket, now):
        _next_notice[bucket] = now + _NOTICE_SECONDS
        log.warning("%s is out of service; trying again for up to %.0f min (%s)", bucket, OUTAGE_SECONDS / 60, error)
