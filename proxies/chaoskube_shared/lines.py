"""What a proxy tells the runner: one line of JSON in its log for each change of its state or its counts."""

from dataclasses import dataclass, field

from .samples import Percentiles
from .traffic import Window

# Why a fault ended.
ON_TIME = "its duration ran out"
ASKED = "someone ran cleanup, or deleted its record"
SILENT = "the runner's heartbeat stopped"
TERMINATED = "its proxy pod was told to stop"
KILLED = "its proxy was killed"


@dataclass(frozen=True)
class Spent:
    """The bytes that a throttle sent at one rate, and the time that took."""

    rate: float
    bytes: int
    seconds: float


@dataclass(frozen=True, kw_only=True)
class Totals:
    hits: int = 0
    delay: Percentiles | None = None
    # Of a registry proxy.
    requests: int = 0
    ports: list[int] = field(default_factory=list)
    routed: bool = False
    upstream_error: str | None = None
    spent: list[Spent] = field(default_factory=list)


@dataclass(frozen=True)
class Line:
    event: str  # ready, armed, totals, requests, bug, retrying, ending, ended or stopped
    revision: int = 0
    reason: str = ""
    error: str = ""
    notes: list[str] = field(default_factory=list)
    window: Window | None = None
    totals: Totals = field(default_factory=Totals)  # on every line, so that a lost one costs nothing
