"""Builds the registry's ways to fail, as the OCI distribution spec words them."""

import json
import math
import random
from collections.abc import Callable

from mitmproxy import http

from chaoskube_shared.registry_rules import Pull, RegistryRules

_DEFAULT_BREAK = 1024


class FailurePicker:
    """This picks the requests that fail."""

    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)
        self._exhausted = False
        self.pulls = 0

    def notice(self, rules: RegistryRules, pull: Pull) -> None:
        """Note a request.

        The pull that uses up `after_pulls` may finish, and the next one to start trips the failure.
        """
        self._exhausted |= pull.opens and rules.covers(pull) and self.pulls >= rules.after_pulls

    def picks(self, rules: RegistryRules, pull: Pull, hits: int) -> bool:
        due = (self._exhausted or not rules.after_pulls) and (not rules.times or hits < rules.times)
        return (
            due and pull.kind in rules.failing_requests and rules.covers(pull) and self._random.random() < rules.share
        )


def refusal(rules: RegistryRules, pull: Pull, challenge: str | None) -> http.Response:
    missing = "name" if pull.kind == "token" else pull.kind  # the spec's list of codes is closed
    status, code, message, headers = {
        "token-forbidden": (403, "DENIED", "requested access to the resource is denied", {}),
        "unauthorized": (401, "UNAUTHORIZED", "authentication required", _rejection(challenge)),
        "rate-limited": (
            429,
            "TOOMANYREQUESTS",
            "you have reached your pull rate limit",
            {"Retry-After": str(math.ceil(rules.retry_after))},
        ),
        "not-found": (404, f"{missing.upper()}_UNKNOWN", f"{missing} unknown to registry", {}),
        "server-error": (rules.status, "UNAVAILABLE", "the registry is unavailable", {}),
    }[rules.failure or ""]
    body = json.dumps({"errors": [{"code": code, "message": message, "detail": "injected by chaoskube-faults"}]})
    return http.Response.make(status, body, {"Content-Type": "application/json", **headers})


def _rejection(challenge: str | None) -> dict[str, str]:
    if not challenge:
        return {}
    if challenge.lower().startswith("bearer") and "error=" not in challenge:
        challenge += ',error="invalid_token"'
    return {"WWW-Authenticate": challenge}


def break_point(rules: RegistryRules, response: http.Response) -> int:
    """Return where the body breaks.

    It counts from the blob's start, so that a resumed download meets the same break.
    """
    span, _, total = response.headers.get("Content-Range", "bytes 0").removeprefix("bytes ").partition("/")
    size = int(total if total.isdigit() else response.headers.get("Content-Length", 2 * _DEFAULT_BREAK))
    wanted = min(_DEFAULT_BREAK, size // 2) if rules.after_bytes is None else rules.after_bytes
    return max(wanted - int(span.partition("-")[0]), 0)


def corrupting(offset: int, on_hit: Callable[[], None]) -> Callable[[bytes], bytes]:
    """Return a `stream` callback that flips one byte."""

    def flip(chunk: bytes) -> bytes:
        nonlocal offset
        at, offset = offset, offset - len(chunk)
        if not 0 <= at < len(chunk):
            return chunk
        on_hit()
        return chunk[:at] + bytes([chunk[at] ^ 0xFF]) + chunk[at + 1 :]

    return flip
