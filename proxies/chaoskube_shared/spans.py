"""Works with stretches of time, in Unix seconds."""

from collections.abc import Iterable
from typing import NamedTuple


class Span(NamedTuple):
    began: float
    ended: float

    @property
    def seconds(self) -> float:
        return self.ended - self.began


def merged(spans: Iterable[Span], gap: float = 0) -> list[Span]:
    """Return the spans in order. Those that overlap, or lie at most `gap` apart, become one."""
    result: list[Span] = []
    for span in sorted(spans):
        if result and span.began <= result[-1].ended + gap:
            result[-1] = Span(result[-1].began, max(result[-1].ended, span.ended))
        else:
            result.append(span)
    return result


def since(moment: float, spans: Iterable[Span]) -> list[Span]:
    return [Span(max(span.began, moment), span.ended) for span in spans if span.ended > moment]


def total(spans: Iterable[Span]) -> float:
    return sum(span.seconds for span in spans)
