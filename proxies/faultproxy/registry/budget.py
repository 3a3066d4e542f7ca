"""Keeps one token bucket that all transfers share, first come, first served."""

import asyncio
import time
from collections.abc import Callable

from chaoskube_shared.lines import ThrottledBytes

_BURST_SECONDS = 0.05
_SLICE_SECONDS = 0.004
_SMALLEST_SLICE, _LARGEST_SLICE = 512, 1 << 16
_PAUSE_SECONDS = 0.1  # a longer gap between slices means that nothing was downloading


class BandwidthBudget:
    def __init__(self, rate: Callable[[], float | None]) -> None:
        """Start with an empty bucket. `rate` gives bytes a second, or None for no limit, and may change at any time."""
        self._rate = rate
        self._turn = asyncio.Lock()
        self._tokens = 0.0
        self._filled = self._granted = 0.0
        self._spent: dict[float, tuple[int, float]] = {}

    @property
    def slice_size(self) -> int:
        rate = self._rate()
        return min(max(int(rate * _SLICE_SECONDS), _SMALLEST_SLICE), _LARGEST_SLICE) if rate else _LARGEST_SLICE

    async def spend(self, size: int) -> None:
        asked = time.monotonic()
        async with self._turn:
            if asked - self._granted > _PAUSE_SECONDS:  # idle time earns nothing
                self._tokens, self._filled, self._granted = 0, asked, asked
            while rate := self._rate():
                now = time.monotonic()
                self._tokens = min(self._tokens + (now - self._filled) * rate, size + rate * _BURST_SECONDS)
                self._filled = now
                if self._tokens >= size:
                    self._tokens -= size
                    sent, seconds = self._spent.get(rate, (0, 0.0))
                    self._spent[rate] = sent + size, seconds + now - self._granted
                    self._granted = now
                    return
                await asyncio.sleep(min((size - self._tokens) / rate, _BURST_SECONDS))

    def spent(self) -> list[ThrottledBytes]:
        return [ThrottledBytes(rate, sent, round(seconds, 3)) for rate, (sent, seconds) in self._spent.copy().items()]
