"""Percentiles of what a fault measured."""

import math
from collections import deque
from collections.abc import Iterable

from .kube import Json

_KEPT = 10_000


def percentile(values: Iterable[float], rank: float) -> float:
    """By nearest rank, so that the answer is a value that occurred."""
    ordered = sorted(values)
    return ordered[max(math.ceil(len(ordered) * rank / 100), 1) - 1]


class Samples:
    """The latest measurements, in seconds."""

    def __init__(self) -> None:
        self._values: deque[float] = deque(maxlen=_KEPT)

    def add(self, seconds: float) -> None:
        self._values.append(seconds)

    def summary(self) -> Json:
        if not (values := sorted(self._values.copy())):
            return {}
        return {f"p{rank}": round(percentile(values, rank), 4) for rank in (50, 99)}
