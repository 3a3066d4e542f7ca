"""Keeps what the traffic client has reported, by the runner's clock. It stays small however long a run is."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import reduce

from chaoskube_faults._faults.lifecycle.observer import TrafficPoint
from chaoskube_shared import spans
from chaoskube_shared.spans import Span
from chaoskube_shared.traffic import OK, Tally, Window, split_key

_KEPT_WINDOWS = 1000
_SHOWN_POINTS = 400
_SAME_OUTAGE = 1  # failures closer together than this many seconds
_UNNOTICED_GAP = 0.25


@dataclass(frozen=True)
class Summary:
    requests: int
    failures: Counter[str]
    outages: list[Span]
    failed_share: float  # during the outages
    blind: list[Span]
    slowest: float | None
    doubts: Counter[str]  # failures that were left out, by the reason for doubting them
    uncounted: int = 0  # failed requests that were left out because their outage does not count

    @property
    def failed(self) -> int:
        return self.failures.total()


type Doubt = Callable[[Window, str, Tally], str | None]


class RequestLog:
    def __init__(self, rate: float, counting: Callable[[list[Span]], list[Span]] = list) -> None:
        """`counting` returns the parts of outages that count. The failures in the other parts are left out."""
        self._counting = counting
        self.expected = {OK}  # and the statuses, such as 404, that the Service gave before anything happened
        self.left_out: set[str] = set()  # the other paths that it did not answer at first
        self._interval = 1 / rate
        self._windows: list[Window] = []
        self._offsets: dict[str, float] = {}
        self._heard_until: dict[str, float] = {}
        self._kept = _KEPT_WINDOWS

    @property
    def covered_until(self) -> float:
        return max((window.ended for window in self._windows[-20:]), default=0)

    @property
    def answered_from(self) -> float | None:
        """Return the end of the first window in which the Service answered."""
        return next((window.ended for window in self._windows if any(map(_is_answer, window.outcomes))), None)

    def add(self, client: str, window: Window, now: float) -> None:
        if window.began < self._heard_until.get(client, 0):  # a log that is read again starts over
            return
        self._heard_until[client] = window.ended
        # The line that took the least time to arrive tells best how the clocks differ.
        offset = self._offsets[client] = min(self._offsets.get(client, math.inf), now - window.told_at)
        outcomes = {key: Tally(t.count, t.first + offset, t.last + offset) for key, t in window.outcomes.items()}
        self._windows.append(
            replace(window, began=window.began + offset, ended=window.ended + offset, outcomes=outcomes)
        )
        if len(self._windows) > self._kept:
            self._compact()

    def learn_statuses(self, since: float, other_paths: Iterable[str] = ()) -> None:
        self.expected |= {key for window in self.since(since) for key in window.outcomes if _is_answer(key)}
        self.left_out = set(other_paths) - {split_key(key)[0] for key in self.expected}

    def summary(self, since: float, until: float, doubt: Doubt = lambda window, outcome, tally: None) -> Summary:
        """Sum up the windows from `since` on. Time before `until` that none covers counts as not seen."""
        windows = [window for window in self.since(since) if window.began < until]
        failures: Counter[str] = Counter()
        doubts: Counter[str] = Counter()
        lost = []
        for window in windows:
            for key, tally in self._failures(window).items():
                path, outcome = split_key(key)
                if reason := doubt(window, outcome, tally):
                    doubts[reason] += tally.count
                else:
                    kind = f"{outcome} for {path}" if path else outcome
                    lost.append((Span(tally.first, tally.last + self._interval), kind, tally.count))
        every_outage = spans.merged((span for span, _, _ in lost), self._gap)
        outages = self._counting(every_outage)
        all_count = outages == every_outage
        for span, kind, count in lost:
            if all_count or any(outage.began < span.ended <= outage.ended for outage in outages):
                failures[kind] += count
        uncounted = sum(count for _, _, count in lost) - failures.total()
        seen = spans.merged((Span(window.began, window.ended) for window in self._windows), _UNNOTICED_GAP)
        edges = [Span(-math.inf, since), *spans.since(since, seen), Span(until, math.inf)]
        gaps = [Span(a.ended, b.began) for a, b in itertools.pairwise(spans.merged(edges))]
        return Summary(
            requests=sum(tally.count for window in windows for tally in self._counted(window).values()) - uncounted,
            failures=failures,
            outages=outages,
            failed_share=min(failures.total() * self._interval / spans.total(outages), 1) if outages else 0,
            blind=[gap for gap in gaps if gap.seconds > _UNNOTICED_GAP],
            slowest=max((window.slowest for window in windows if window.slowest is not None), default=None),
            doubts=doubts,
            uncounted=uncounted,
        )

    def shown(self, since: float) -> list[TrafficPoint]:
        windows = sorted(self.since(since), key=lambda window: window.began)
        size = -(-len(windows) // _SHOWN_POINTS) or 1
        return [self._point(_joined(windows[start : start + size])) for start in range(0, len(windows), size)]

    @property
    def _gap(self) -> float:
        return max(_SAME_OUTAGE, 3 * self._interval)

    def since(self, moment: float) -> list[Window]:
        return [window for window in self._windows if window.ended > moment]

    def _counted(self, window: Window) -> dict[str, Tally]:
        return {key: tally for key, tally in window.outcomes.items() if split_key(key)[0] not in self.left_out}

    def _failures(self, window: Window) -> dict[str, Tally]:
        return {
            key: tally
            for key, tally in self._counted(window).items()
            if key not in self.expected and split_key(key)[1] != OK
        }

    def _point(self, window: Window) -> TrafficPoint:
        return TrafficPoint(
            at=round(window.began, 3),
            seconds=round(window.ended - window.began, 3),
            requests=sum(tally.count for tally in self._counted(window).values()),
            failed=sum(tally.count for tally in self._failures(window).values()),
            median=window.median,
            slowest=window.slowest,
        )

    def _compact(self) -> None:
        """Join the older windows in pairs, where that changes no count, no outage and no gap."""
        older, recent = self._windows[: -_KEPT_WINDOWS // 4], self._windows[-_KEPT_WINDOWS // 4 :]
        kept: list[Window] = []
        for pair in itertools.batched(older, 2):
            kept += [_joined(pair)] if len(pair) == 2 and self._are_alike(*pair) else pair
        self._windows = kept + recent
        self._kept = max(_KEPT_WINDOWS, len(self._windows) * 5 // 4)

    def _are_alike(self, first: Window, second: Window) -> bool:
        earlier, later = self._failures(first).values(), self._failures(second).values()
        if abs(second.began - first.ended) > _UNNOTICED_GAP or bool(earlier) != bool(later):
            return False
        return len(spans.merged((Span(t.first, t.last + self._interval) for t in (*earlier, *later)), self._gap)) <= 1


def _is_answer(key: str) -> bool:
    """Return whether the server itself answered, and with no error of its own."""
    return split_key(key)[1] == OK or key[-1].isdigit()


def _joined(windows: Iterable[Window]) -> Window:
    def join(first: Window, second: Window) -> Window:
        shared = {key: first.outcomes[key] + second.outcomes[key] for key in first.outcomes.keys() & second.outcomes}
        return Window(
            began=first.began,
            ended=second.ended,
            outcomes=first.outcomes | second.outcomes | shared,
            median=max((found for found in (first.median, second.median) if found is not None), default=None),
            slowest=max((found for found in (first.slowest, second.slowest) if found is not None), default=None),
            late=max(first.late, second.late),
            slowdown=max(first.slowdown, second.slowdown),
        )

    return reduce(join, windows)
