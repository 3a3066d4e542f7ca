"""Defines what the traffic client is to send, and what it tells the runner of the answers."""

from dataclasses import dataclass, field
from typing import Literal

from .rules import Rules

Protocol = Literal["http", "https", "tcp", "grpc"]
WINDOW_SECONDS = 0.5
# A request's outcome is one of these, or the status of an answer that is neither a success nor a server's error.
OK, REFUSED, RESET, TIMED_OUT, SERVER_ERROR, SLOW = "ok", "refused", "reset", "timed out", "5xx", "too slow"
UNRESOLVED, GARBLED = "name not found", "garbled"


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
    told_at: float = 0  # for the runner to set the two clocks against each other
