"""Sends requests on schedule, whether or not earlier ones have ended, and sums them up window by window."""

import asyncio
import itertools
import time
from collections.abc import Callable
from typing import NamedTuple

from chaoskube_shared import traffic
from chaoskube_shared.samples import percentile
from chaoskube_shared.traffic import WINDOW_SECONDS, Content, Tally, TrafficRules, Window

from .own_delays import OwnDelays
from .requests import Sender

_STALL_SECONDS = 1  # the most that the client makes up for, and the longest that it may stand still unnoticed


class _Ended(NamedTuple):
    sent: float
    other_path: str | None
    outcome: str
    seconds: float


class Schedule:
    def __init__(self, rules: TrafficRules, tell: Callable[[Window], None], content: Content | None = None) -> None:
        self._rules = rules
        self._tell = tell
        self._sender = Sender(rules, content)
        self._own_delays = OwnDelays()
        self._stalls = 0
        # One reading of the wall clock, so that a step of it cannot look like an outage.
        self._epoch = time.time() - time.monotonic()

    async def run(self, stop: asyncio.Event) -> None:
        due = began = last_turn = time.monotonic()
        under_way: list[asyncio.Task[_Ended]] = []
        telling = None
        watching = asyncio.create_task(self._own_delays.watch())
        keeps = {"fresh": [False], "kept": [True]}.get(self._rules.connections, [False, True])
        for keep, other_path in itertools.cycle(itertools.product(keeps, [None, *self._rules.other_paths])):
            await asyncio.sleep(due - time.monotonic())
            now = time.monotonic()
            if now - max(due, last_turn) > _STALL_SECONDS:
                # The client was stopped, so what was under way may have timed out through no fault of the Service.
                self._stalls += 1
                under_way = []
            last_turn, is_behind = now, now - due > _STALL_SECONDS
            if stop.is_set() or is_behind or due - began >= WINDOW_SECONDS:
                telling = asyncio.create_task(self._sum_up(began, due, under_way, telling, self._stalls))
                if is_behind:  # stopped, or too slow for its rate: the gap shows as blind
                    due = now
                began, under_way = due, []
            if stop.is_set():
                break
            under_way.append(asyncio.create_task(self._request(other_path, keep=keep)))
            due += 1 / self._rules.rate
        if telling:
            await telling
        watching.cancel()

    async def _request(self, other_path: str | None, *, keep: bool) -> _Ended:
        sent = time.monotonic()
        outcome = await self._sender.send(keep=keep, other_path=other_path)
        seconds = time.monotonic() - sent
        if outcome == traffic.OK and self._rules.max_latency and seconds > self._rules.max_latency:
            outcome = traffic.SLOW
        return _Ended(round(self._epoch + sent, 4), other_path, outcome, seconds)

    async def _sum_up(
        self,
        began: float,
        ended: float,
        under_way: list[asyncio.Task[_Ended]],
        earlier: asyncio.Task[None] | None,
        stalls: int,
    ) -> None:
        requests = await asyncio.gather(*under_way)
        late, slowdown = self._own_delays.longest_since(began), self._own_delays.slowdown_since(began)
        if earlier:
            await earlier
        if not requests or stalls != self._stalls:
            return
        outcomes: dict[str, Tally] = {}
        for request in requests:
            key, tally = traffic.key_of(request.other_path, request.outcome), Tally(1, request.sent, request.sent)
            outcomes[key] = outcomes[key] + tally if key in outcomes else tally
        unanswered = (traffic.REFUSED, traffic.RESET, traffic.CUT, traffic.TIMED_OUT, traffic.UNRESOLVED)
        latencies = [round(request.seconds, 4) for request in requests if request.outcome not in unanswered]
        window = Window(
            began=self._epoch + began,
            ended=self._epoch + ended,
            outcomes=outcomes,
            median=percentile(latencies, 50) if latencies else None,
            slowest=max(latencies, default=None),
            late=round(late, 3),
            slowdown=round(slowdown, 1),
            told_at=self._epoch + time.monotonic(),
        )
        self._tell(window)
