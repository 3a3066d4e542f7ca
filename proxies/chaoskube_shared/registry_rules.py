"""Defines a registry fault's rules, and how a request is read against them."""

import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Annotated, Literal, NamedTuple, Self

from .rules import Rules, StoredSeconds, StoredShare, StoredSize
from .units import checked_rate, parse_rate

Failure = Literal[
    "token-forbidden",
    "unauthorized",
    "rate-limited",
    "not-found",
    "server-error",
    "stall",
    "reset",
    "truncate",
    "corrupt",
    "latency",
    "expired-certificate",
    "untrusted-certificate",
    "connection-refused",
]
Request = Literal["token", "manifest", "blob"]

ROUTE_CHECK = "chaoskube-faults/route-check"
TOKEN_PATH = "/chaoskube-faults/token/"
ALL_REQUESTS = ("token", "manifest", "blob")
CONNECTION_FAILURES = ("expired-certificate", "untrusted-certificate", "connection-refused")
DEFAULT_REQUESTS = {
    "token-forbidden": ("token",),
    "unauthorized": ("manifest", "blob"),
    "rate-limited": ("manifest",),
    "not-found": ("manifest",),
    "server-error": ALL_REQUESTS,
    "stall": ("blob",),
    "reset": ("blob",),
    "truncate": ("blob",),
    "corrupt": ("blob",),
    "latency": ALL_REQUESTS,
    **dict.fromkeys(CONNECTION_FAILURES, ALL_REQUESTS),
}
BODY_FAILURES = ("stall", "reset", "truncate", "corrupt")
_API_PATH = re.compile(r"/v2/(?P<repository>.+)/(?P<kind>manifest|blob)s/(?P<reference>[^/]+)")


class Pull(NamedTuple):
    """This says what one request of a pull is for."""

    kind: str
    repositories: tuple[str, ...]
    opens: bool = False  # the first request of a pull

    @classmethod
    def of(cls, method: str, path: str, scopes: list[str]) -> Self:
        if path.startswith(TOKEN_PATH):
            parts = [scope.split(":") for scope in " ".join(scopes).split()]
            return cls("token", tuple(part[1] for part in parts if part[0] == "repository" and len(part) > 2))
        if method in ("GET", "HEAD") and (match := _API_PATH.fullmatch(path)):
            resolves = method == "HEAD" or ":" not in match["reference"]
            return cls(match["kind"], (match["repository"],), match["kind"] == "manifest" and resolves)
        return cls("other", ())


@dataclass(frozen=True, kw_only=True)
class RegistryRules(Rules):
    bandwidth: Annotated[str, checked_rate] | None = None
    failure: Failure | None = None
    repositories: list[str] = field(default_factory=list)  # patterns; none means all
    spared: list[str] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    share: StoredShare = 1
    seed: int = 0
    times: int | None = None
    after_pulls: int = 0
    after_bytes: StoredSize | None = None
    status: int = 503
    retry_after: StoredSeconds = 60
    delay: StoredSeconds = 0
    registry: str = ""
    config_path: str = ""
    base: str = ""  # a folder above it, under which it is made if it is absent

    def __post_init__(self) -> None:
        if (self.failure is None) == (self.bandwidth is None):
            raise ValueError("give either a bandwidth or a failure")

    @cached_property
    def rate(self) -> float | None:
        return parse_rate(self.bandwidth) if self.bandwidth else None

    @property
    def failing_requests(self) -> tuple[str, ...]:
        return tuple(self.requests) or DEFAULT_REQUESTS.get(self.failure or "", ())

    def covers(self, pull: Pull) -> bool:
        return any(
            name not in (ROUTE_CHECK, *self.spared)
            and (not self.repositories or any(fnmatchcase(name, pattern) for pattern in self.repositories))
            for name in pull.repositories
        )


@dataclass(frozen=True, kw_only=True)
class EvictionRules(Rules):
    images: list[str]
    socket: str
    unasked: list[str] = field(default_factory=list)  # registries under a fault, which cannot be asked now
