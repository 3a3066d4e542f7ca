"""Defines what an admission fault implements: its parameters and one method, in one module of `behaviours`.

A behaviour is immutable, and knows nothing of HTTP. What must outlast a change of rules is in `AdmissionState`.
"""

import asyncio
import random
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

from .kube import Api, Json
from .lines import EndReason, Hit, HitCounter
from .objects import controller_of
from .rules import Rules, StoredSeconds, StoredShare
from .samples import Samples
from .view import Query


@dataclass(frozen=True)
class Call:
    request: Json  # the AdmissionReview's
    path: str
    began: float  # when it began to arrive


@dataclass(frozen=True)
class Admit:
    patch: list[Json] = field(default_factory=list)


@dataclass(frozen=True)
class Deny:
    message: str


@dataclass(frozen=True)
class Fail:
    """This answers with an HTTP 500."""

    message: str


@dataclass(frozen=True, kw_only=True)
class Forward:
    url: str
    server_name: str
    authorities: str


type Answer = Admit | Deny | Fail | Forward


@dataclass
class AdmissionState:
    fault: str
    api: Api | None  # None outside a cluster
    pause: Callable[[float | None], Awaitable[bool]]  # False if the fault ended first
    chance: random.Random
    in_force: bool = True
    hits: HitCounter = field(default_factory=HitCounter)
    delays: Samples = field(default_factory=Samples)
    memory: dict[str, Any] = field(default_factory=dict)  # for the behaviour's own use
    tasks: set[asyncio.Task[None]] = field(default_factory=set)

    def count(self, call: Call) -> None:
        request = call.request
        subject = request.get("object") or request.get("oldObject") or {}
        maker = controller_of(subject) if subject.get("kind") == "Pod" and "metadata" in subject else None
        name = maker["name"] if maker else request.get("name", "")
        self.hits.add(Hit(subject.get("kind", ""), request.get("namespace", ""), name, bool(request.get("dryRun"))))

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        """Start work that goes on after the answer. The fault's end waits for it."""
        self.tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self.tasks.discard)


@dataclass(frozen=True, kw_only=True)
class Behaviour(Rules, ABC):
    behaviour: str = ""  # its module's name
    delay: StoredSeconds = 0
    jitter: StoredSeconds = 0
    share: StoredShare = 1
    seed: int = 0
    has_begun: bool = True  # until then, a proxy that also relays passes everything on
    path_prefix: str = ""  # what only the API server knows to call
    expired_host: str = ""  # a failed handshake with this name is a hit

    def __post_init__(self) -> None:
        object.__setattr__(self, "behaviour", type(self).__module__.rpartition(".")[2])

    @abstractmethod
    async def answer(self, call: Call, state: AdmissionState) -> Answer:
        """Answer a call. This is also called after the fault's end, when `state.in_force` is false."""

    async def prepare(self, state: AdmissionState) -> None:
        """Get ready before these rules get their first call. Raise an `OSError` that says why they cannot work."""

    def relies_on(self) -> Query | None:
        """Return a query for an object that someone else may change during the fault, if there is one."""
        return None

    def disturbance(self, found: list[Json], state: AdmissionState) -> EndReason | None:
        """Return why the fault is no longer in force, given what `relies_on` finds now."""
        return None

    def chooses(self, state: AdmissionState) -> bool:
        return state.in_force and state.chance.random() < self.share

    def draw_delay(self, state: AdmissionState) -> float:
        return max(self.delay + state.chance.uniform(-self.jitter, self.jitter), 0)

    async def hold_up(self, call: Call, state: AdmissionState) -> None:
        """Count a hit, and wait."""
        state.count(call)
        if await state.pause(call.began + self.draw_delay(state) - time.time()):
            state.delays.add(time.time() - call.began)


def pointer(*keys: str | int) -> str:
    return "".join("/" + str(key).replace("~", "~0").replace("/", "~1") for key in keys)
