"""Works out percentiles of what a fault measured."""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

_KEPT = 10_000


def percentile(values: Iterable[float], rank: float) -> float:
    """Return a percentile by nearest rank, so that the answer is a value that occurred."""
    ordered = sorted(values)
    return ordered[max(math.ceil(len(ordered) * rank / 100), 1) - 1]


@dataclass(frozen=True)
class Percentiles:
    p50: float
    p99: float


class Samples:
    """This keeps the latest measurements, in seconds."""

    def __init__(self) -> None:
        self._values: deque[float] = deque(maxlen=_KEPT)

    def add(self, seconds: float) -> None:
        self._values.append(seconds)

    def summary(self) -> Percentiles | None:
        if not (values := sorted(self._values.copy())):
            return None
        return Percentiles(round(percentile(values, 50), 4), round(percentile(values, 99), 4))
