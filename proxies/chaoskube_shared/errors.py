"""Tells why a request failed, and whether that is the cluster's answer or only the state of the way to it."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto

# With a 429 or a 5xx, these are still decisions about the request, which callers read. Some are our own faults.
_DECIDED = re.compile(r"\bwebhook\b|disruption budget|Too large resource version")


class Trouble(Enum):
    BUSY = auto()  # turned away for load, so nothing was done
    UNREACHABLE = auto()  # never sent
    LOST = auto()  # no answer, or a server's error: it may have been done


class ApiError(Exception):
    """The API server refused a request, or, with status 0, could not be reached. `trouble` is set if that may pass."""

    def __init__(self, status: int, message: str, trouble: Trouble | None = None, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        self.trouble = trouble
        self.retry_after = retry_after


@contextmanager
def tolerating(*statuses: int) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status not in statuses:
            raise


def refusal(status: int, body: bytes, retry_after: str | None) -> ApiError:
    message = _message(status, body.decode(errors="replace"))
    if status not in (429, 500, 502, 503, 504) or _DECIDED.search(message):
        return ApiError(status, message)
    seconds = int(retry_after) if retry_after and retry_after.isdecimal() else 0
    return ApiError(status, message, Trouble.BUSY if status == 429 else Trouble.LOST, seconds)


def _message(code: int, text: str) -> str:
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        status = json.loads(text)
        causes = (status.get("details") or {}).get("causes", ())  # only these name the budget that refused an eviction
        return " ".join([status["message"], *(c["message"] for c in causes if c.get("reason") == "DisruptionBudget")])
    return f"HTTP {code}: {' '.join(text.split())[:200]}"
