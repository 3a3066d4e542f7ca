"""Measures how much the client's own machine holds it up, so that the runner knows what to trust."""

import asyncio
import time
from collections import deque
from pathlib import Path
from typing import NamedTuple

_TICK_SECONDS = 0.05
_KEPT_TICKS = 2000  # they outlast the longest timeout
_SLOWDOWN_SECONDS = 3  # a shorter stretch holds too few turns on a CPU to tell
_SCHEDULER = Path("/proc/thread-self/schedstat")  # nanoseconds on a CPU, and waiting for one; gVisor has none


class _Tick(NamedTuple):
    at: float
    late: float
    ran: int
    waited: int


class OwnDelays:
    def __init__(self) -> None:
        self._ticks: deque[_Tick] = deque(maxlen=_KEPT_TICKS)
        self._has_scheduler = _SCHEDULER.exists()
        self._note(0)

    async def watch(self) -> None:
        while True:
            due = time.monotonic() + _TICK_SECONDS
            await asyncio.sleep(_TICK_SECONDS)
            self._note(time.monotonic() - due)

    def longest_since(self, moment: float) -> float:
        """Return the longest that the event loop stood still, which may be a stall that has only just ended."""
        overdue = time.monotonic() - self._ticks[-1].at - _TICK_SECONDS
        return max(overdue, 0, *(tick.late for tick in self._ticks if tick.at >= moment))

    def slowdown_since(self, moment: float) -> float:
        """Return how many times longer the client's work took than it would have with a CPU to itself."""
        last = self._ticks[-1]
        first = next((tick for tick in self._ticks if tick.at >= moment - _SLOWDOWN_SECONDS), last)
        return 1 + (last.waited - first.waited) / (last.ran - first.ran) if last.ran > first.ran else 1

    def _note(self, late: float) -> None:
        ran, waited = map(int, _SCHEDULER.read_bytes().split()[:2]) if self._has_scheduler else (0, 0)
        self._ticks.append(_Tick(time.monotonic(), late, ran, waited))
