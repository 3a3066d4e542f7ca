"""Sends requests on schedule, whether or not earlier ones have ended, and sums them up window by window."""

import asyncio
import itertools
import time
from collections.abc import Callable
from typing import NamedTuple

from chaoskube_shared import traffic
from chaoskube_shared.samples import percentile
from chaoskube_shared.traffic import WINDOW_SECONDS, Tally, TrafficRules, Window

from .requests import Sender

_STALL_SECONDS = 1  # this far behind its schedule, the client itself was stopped


class _Ended(NamedTuple):
    sent: float
    outcome: str
    seconds: float


class Schedule:
    def __init__(self, rules: TrafficRules, tell: Callable[[Window], None]) -> None:
        self._rules = rules
        self._tell = tell
        self._sender = Sender(rules)
        self._stalls = 0
        # One reading of the wall clock, so that a step of it cannot look like an outage.
        self._epoch = time.time() - time.monotonic()

    async def run(self, stop: asyncio.Event) -> None:
        due = began = time.monotonic()
        under_way: list[asyncio.Task[_Ended]] = []
        telling = None
        for number in itertools.count():
            await asyncio.sleep(due - time.monotonic())
            if time.monotonic() - due > _STALL_SECONDS:
                # What was under way may have timed out through no fault of the Service. The gap shows as blind.
                self._stalls += 1
                due = began = time.monotonic()
                under_way = []
            if stop.is_set() or due - began >= WINDOW_SECONDS:
                telling = asyncio.create_task(self._sum_up(began, due, under_way, telling, self._stalls))
                began, under_way = due, []
            if stop.is_set():
                break
            under_way.append(asyncio.create_task(self._request(keep=number % 2 == 1)))
            due += 1 / self._rules.rate
        if telling:
            await telling

    async def _request(self, *, keep: bool) -> _Ended:
        sent = time.monotonic()
        outcome = await self._sender.send(keep=keep)
        seconds = time.monotonic() - sent
        if outcome == traffic.OK and self._rules.max_latency and seconds > self._rules.max_latency:
            outcome = traffic.SLOW
        return _Ended(round(self._epoch + sent, 4), outcome, seconds)

    async def _sum_up(
        self,
        began: float,
        ended: float,
        under_way: list[asyncio.Task[_Ended]],
        earlier: asyncio.Task[None] | None,
        stalls: int,
    ) -> None:
        requests = await asyncio.gather(*under_way)
        if earlier:
            await earlier
        if not requests or stalls != self._stalls:
            return
        outcomes: dict[str, Tally] = {}
        for request in requests:
            tally = Tally(1, request.sent, request.sent)
            outcomes[request.outcome] = outcomes[request.outcome] + tally if request.outcome in outcomes else tally
        unanswered = (traffic.REFUSED, traffic.RESET, traffic.TIMED_OUT, traffic.UNRESOLVED)
        latencies = [round(request.seconds, 4) for request in requests if request.outcome not in unanswered]
        window = Window(
            began=self._epoch + began,
            ended=self._epoch + ended,
            outcomes=outcomes,
            median=percentile(latencies, 50) if latencies else None,
            slowest=max(latencies, default=None),
            told_at=self._epoch + time.monotonic(),
        )
        self._tell(window)
