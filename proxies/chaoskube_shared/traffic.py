"""Defines what the traffic client is to send, and what it tells the runner of the answers."""

from dataclasses import dataclass, field
from typing import Literal

from .rules import Rules

Protocol = Literal["http", "https", "tcp", "grpc"]
Method = Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]
Connections = Literal["browser", "fresh", "kept", "both"]
WINDOW_SECONDS = 0.5
CONTENT_FILE = "content.json"  # in the client's Secret
# A request's outcome is one of these, or the status of an answer that is neither a success nor a server's error.
OK, REFUSED, RESET, TIMED_OUT, SERVER_ERROR, SLOW = "ok", "refused", "reset", "timed out", "5xx", "too slow"
UNRESOLVED, GARBLED = "name not found", "garbled"
CUT = "cut in flight"  # a kept connection ended after the server had taken the request


@dataclass(frozen=True, kw_only=True)
class TrafficRules(Rules):
    address: str  # the Service's cluster IP, or a headless one's name
    port: int
    protocol: Protocol
    host: str  # for the Host header, and for TLS
    path: str = "/"  # for gRPC, the service whose health is asked for
    rate: float = 50
    timeout: float = 2
    max_latency: float | None = None
    method: Method = "GET"
    connections: Connections = "browser"
    other_paths: list[str] = field(default_factory=list)  # these take turns with `path`, and get a GET


@dataclass(frozen=True)
class Content:
    """This holds what the user puts into requests. It may have credentials, so it is no part of the rules."""

    headers: dict[str, str] = field(default_factory=dict)
    body: str = ""


def key_of(other_path: str | None, outcome: str) -> str:
    """Return what a request is counted under. That is its outcome, after its path if it is one of `other_paths`."""
    return f"{other_path} {outcome}" if other_path else outcome


def split_key(key: str) -> tuple[str | None, str]:
    path, _, outcome = key.partition(" ")
    return (path, outcome) if key.startswith("/") else (None, key)


@dataclass(frozen=True)
class Tally:
    """This counts the requests of one outcome, and when the first and the last of them were sent."""

    count: int
    first: float
    last: float

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.count + other.count, min(self.first, other.first), max(self.last, other.last))


@dataclass(frozen=True, kw_only=True)
class Window:
    """This sums up the requests that were sent in a short stretch, by the client's clock. All of them have ended."""

    began: float
    ended: float
    outcomes: dict[str, Tally] = field(default_factory=dict)
    median: float | None = None  # of the answers' latency
    slowest: float | None = None
    late: float = 0  # the longest that the client itself was held up while these requests were under way
    slowdown: float = 1  # how many times longer its own work took, because it had to wait for a CPU
    told_at: float = 0  # for the runner to set the two clocks against each other
