"""Tries a request again, for a bounded time. The stock image has no library for it."""

import random
import time
from collections.abc import Callable
from typing import NamedTuple

from .errors import ApiError, Trouble

_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 1


class RetryLimits(NamedTuple):
    """These are the seconds that failed tries and their pauses may take.

    So a request that timed out is not repeated.
    """

    busy: float = 20
    broken: float = 5


USUAL = RetryLimits()
ONCE = RetryLimits(0, 0)


def pause_after(error: ApiError, failures: int) -> float:
    """Return the pause before the next try. It is partly random, so that threads which failed together spread out."""
    backoff: float = min(_FIRST_PAUSE * 2 ** min(failures - 1, 10), _LONGEST_PAUSE)
    return error.retry_after + backoff * random.uniform(0.5, 1)


def patiently[T](
    attempt: Callable[[], T],
    patience: RetryLimits = USUAL,
    may_repeat: Callable[[ApiError], bool] = lambda error: True,
) -> T:
    """Repeat `attempt` while it fails for a reason that may pass."""
    left, failures = patience._asdict(), 0
    while True:
        began = time.monotonic()
        try:
            return attempt()
        except ApiError as error:
            failures += 1
            pause, kind = pause_after(error, failures), "busy" if error.trouble is Trouble.BUSY else "broken"
            left[kind] -= time.monotonic() - began + pause
            if not error.trouble or left[kind] < 0 or not may_repeat(error):
                raise
        time.sleep(pause)
