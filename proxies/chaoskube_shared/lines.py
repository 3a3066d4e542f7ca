"""Defines what a proxy tells the runner: one line of JSON in its log for each change of its state or its counts."""

from dataclasses import dataclass, field
from typing import Literal

from .names import Lookup
from .samples import Percentiles
from .traffic import Window

type ProxyEvent = Literal[
    "ready", "armed", "totals", "requests", "bug", "retrying", "ending", "ended", "stopped", "unreadable"
]

# The moves by which a person ends a fault: deleting its record, taking one of its changes back, or editing its target.
type ManualEnd = Literal["cleanup", "revert", "overwrite"]


@dataclass(frozen=True)
class EndReason:
    """This says why a fault ended. The text is for people, and no code decides by it."""

    text: str
    by_hand: ManualEnd | None = None

    def __str__(self) -> str:
        return self.text


ON_TIME = EndReason("its duration ran out")
ASKED = EndReason("someone ran cleanup, or deleted its record", "cleanup")
SILENT = EndReason("the runner's heartbeat stopped")
TERMINATED = EndReason("its proxy pod was told to stop")
KILLED = EndReason("its proxy was killed")


@dataclass(frozen=True)
class ThrottledBytes:
    """This counts the bytes that a throttle sent at one rate, and the time that took."""

    rate: float
    bytes: int
    seconds: float


MAX_HIT_SUBJECTS = 200
REPOSITORY = "repository"


@dataclass(frozen=True, order=True)
class Hit:
    """This names what was hit. A pod goes by its controller's name, if it has one."""

    kind: str
    ns: str
    name: str
    dry_run: bool = False

    def __str__(self) -> str:
        return f"pods of {self.name} in {self.ns}" if self.kind == "Pod" else f"{self.kind.lower()} {self.name}"


class HitCounter:
    def __init__(self) -> None:
        self.count = 0
        self.subjects: list[Hit] = []

    def add(self, hit: Hit | None = None) -> None:
        self.count += 1
        if hit and hit not in self.subjects and len(self.subjects) < MAX_HIT_SUBJECTS:
            self.subjects = [*self.subjects, hit]  # another thread reads it


@dataclass(frozen=True, kw_only=True)
class Totals:
    hits: int = 0
    hit_on: list[Hit] = field(default_factory=list)
    delay: Percentiles | None = None
    routed: bool = False  # pulls, or a Service's connections, are led through the proxy
    lookup: Lookup | None = None  # the one that a DNS proxy has delayed most often in turn
    # Of a registry proxy.
    requests: int = 0
    ports: list[int] = field(default_factory=list)
    upstream_error: str | None = None
    spent: list[ThrottledBytes] = field(default_factory=list)


@dataclass(frozen=True)
class Line:
    event: ProxyEvent
    revision: int = 0
    reason: EndReason | None = None
    error: str = ""
    notes: list[str] = field(default_factory=list)
    window: Window | None = None
    totals: Totals = field(default_factory=Totals)  # on every line, so that a lost one costs nothing
