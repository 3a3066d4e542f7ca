"""Sends the runner's API requests over a urllib3 connection pool."""

import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

import urllib3

from chaoskube_faults._kube import log
from chaoskube_shared.errors import Trouble
from chaoskube_shared.kube import Api, Reply, wake_reader

# The Date header has whole seconds, so a smaller difference says nothing about the clocks.
_NOTICEABLE_SKEW = 3
# A pooled connection may have died while idle. Without `other`, a write would be sent again after a TLS error.
_ONE_MORE_READ = urllib3.Retry(1, other=0, allowed_methods=["GET"], redirect=False, respect_retry_after_header=False)


class PooledApi(Api):
    transport_errors = (OSError, urllib3.exceptions.HTTPError)

    def __init__(self, address: str, pool: urllib3.PoolManager, headers: Mapping[str, str]) -> None:
        self.address = address
        self._pool = pool
        self._headers = urllib3.HTTPHeaderDict(headers)
        self.clock_skew = 0.0

    def now(self) -> float:
        """Return the time by the API server's clock, which stamps the objects."""
        return time.time() + self.clock_skew

    def trouble_of(self, error: BaseException) -> Trouble | None:
        cause = error.reason if isinstance(error, urllib3.exceptions.MaxRetryError) and error.reason else error
        if isinstance(cause, urllib3.exceptions.ConnectTimeoutError):  # also a refusal, or an unknown name
            return Trouble.UNREACHABLE
        return super().trouble_of(next((inner for inner in cause.args if isinstance(inner, OSError)), cause))

    def send(self, method: str, target: str, body: bytes | None, headers: dict[str, str], timeout: float) -> Reply:
        began = time.monotonic()
        try:
            reply = self._send(method, target, body, headers, timeout)
        except self.transport_errors as error:
            log.debug("%s %s: %s", method, target, type(error).__name__)
            raise
        # Never a header or a body: they hold credentials and Secrets.
        log.debug("%s %s: %d in %.0f ms", method, target, reply.status, (time.monotonic() - began) * 1000)
        return reply

    def _send(self, method: str, target: str, body: bytes | None, headers: dict[str, str], timeout: float) -> Reply:
        response = self._pool.request(
            method,
            self.address.rstrip("/") + target,
            body=body,
            headers=self._headers | headers,
            timeout=urllib3.Timeout(connect=min(timeout, 5), read=timeout),
            retries=_ONE_MORE_READ,
            preload_content=False,
        )
        if target == "/version" and (date := response.headers.get("Date")):
            skew = parsedate_to_datetime(date).timestamp() + 0.5 - time.time()
            self.clock_skew = skew if abs(skew) > _NOTICEABLE_SKEW else 0

        def abort() -> None:
            if peer := getattr(response.connection, "sock", None):  # or else it has ended by itself
                wake_reader(peer)

        def close() -> None:
            response.close()
            response.release_conn()

        return Reply(
            response.status, response.read, lambda: iter(response), abort, close, response.headers.get("Retry-After")
        )
