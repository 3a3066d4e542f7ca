"""A registry fault's rules, and how a request is read against them."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple, Self

from ..kube import Json
from ..units import parse_rate, parse_seconds

ROUTE_CHECK = "chaoskube-faults/route-check"
TOKEN_PATH = "/chaoskube-faults/token/"
ALL_REQUESTS = ("token", "manifest", "blob")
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
}
BODY_FAILURES = ("stall", "reset", "truncate", "corrupt")
_API_PATH = re.compile(r"/v2/(?P<repository>.+)/(?P<kind>manifest|blob)s/(?P<reference>[^/]+)")


class Pull(NamedTuple):
    """What one request of a pull is for."""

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
class Rules:
    bandwidth: float | None = None
    failure: str | None = None
    repositories: tuple[str, ...] = ()  # patterns; none means all
    spared: tuple[str, ...] = ()
    requests: tuple[str, ...] = ()
    share: float = 1
    seed: int = 0
    times: int | None = None
    after_pulls: int = 0
    after_bytes: int | None = None
    status: int = 503
    retry_after: float = 60
    delay: float = 0
    registry: str = ""
    config_path: str = ""
    revision: int = 0

    @classmethod
    def parse(cls, fields: Json) -> Self:
        fields = dict(fields)
        failure = fields.get("failure")
        if failure is not None and failure not in DEFAULT_REQUESTS:
            raise ValueError(f"failure {failure!r} is not one of {', '.join(DEFAULT_REQUESTS)}")
        if (failure is None) == (fields.get("bandwidth") is None):
            raise ValueError("give either a bandwidth or a failure")
        if failure is None:
            fields["bandwidth"] = parse_rate(fields["bandwidth"])
        fields["delay"] = parse_seconds(fields.get("delay", 0))
        fields["requests"] = fields.get("requests") or DEFAULT_REQUESTS.get(failure or "", ("blob",))
        for name in ("repositories", "spared", "requests"):
            value = fields.get(name) or ()
            fields[name] = (value,) if isinstance(value, str) else tuple(value)
        return cls(**fields)

    def covers(self, pull: Pull) -> bool:
        return any(
            name not in (ROUTE_CHECK, *self.spared)
            and (not self.repositories or any(fnmatchcase(name, pattern) for pattern in self.repositories))
            for name in pull.repositories
        )
