"""Keeps one workload's count of Ready pods over time, and finds the outages in it."""

from dataclasses import dataclass, field

from chaoskube_faults._faults.lifecycle.observer import ReadyPoint
from chaoskube_shared import spans
from chaoskube_shared.spans import Span

_SHOWN_POINTS = 400


@dataclass
class ReadyCounts:
    points: list[ReadyPoint] = field(default_factory=list)
    stops: list[float] = field(default_factory=list)  # when a Ready pod stopped being so

    def note(self, at: float, ready: int, floor: int) -> None:
        if not self.points or (self.points[-1]["ready"], self.points[-1]["floor"]) != (ready, floor):
            self.points.append(ReadyPoint(at=at, ready=ready, floor=floor))

    def outages(self, since: float | None, now: float, at_least: int | None = None) -> list[Span]:
        """Return when the workload had fewer Ready pods than `at_least`, or than its floor.

        `since` is when the method began. A workload's first start is no outage, unless the method began while it was
        still awaited, or it never came up.
        """
        ends = [*(point["at"] for point in self.points[1:]), now]
        below = spans.merged(
            Span(point["at"], end)
            for point, end in zip(self.points, ends, strict=True)
            if point["ready"] < (at_least or point["floor"])
        )
        if below and below[0].began <= self._first_wanted() and below[0].ended < now:
            is_start = since is None or below[0].began > since
            below = below[1:] if is_start else below
        return spans.since(since or 0, below)

    def lowest(self, since: float | None) -> int:
        """Return the lowest count from `since` on, or from when the workload first reached its floor."""
        first = next((point["at"] for point in self.points if point["ready"] >= max(point["floor"], 1)), 0)
        start = since if since is not None and self._first_wanted() <= since else first
        earlier = [point for point in self.points if point["at"] <= start]
        return min(point["ready"] for point in earlier[-1:] + self.points[len(earlier) :])

    def had_pods(self, began: float, ended: float) -> bool:
        """Return whether the workload had a Ready pod at any moment of that stretch."""
        before = [point for point in self.points if point["at"] <= began]
        return any(point["ready"] for point in before[-1:] + self.points[len(before) :] if point["at"] <= ended)

    def shown(self) -> list[ReadyPoint]:
        """Return few enough points for a chart. Each is the lowest of those that it stands for."""
        size = -(-len(self.points) // _SHOWN_POINTS)
        groups = (self.points[start : start + size] for start in range(0, len(self.points) - 1, size))
        return [*(min(group, key=lambda point: point["ready"]) for group in groups), self.points[-1]]

    def _first_wanted(self) -> float:
        return next((point["at"] for point in self.points if point["floor"]), self.points[0]["at"])


def enough_since(tracks: list[ReadyCounts], at_least: int) -> float:
    """Return since when these workloads together have had that many Ready pods, or infinity if they have not now."""
    changes = sorted(
        (point["at"], number, point["ready"]) for number, track in enumerate(tracks) for point in track.points
    )
    ready, since = [0] * len(tracks), float("inf")
    for at, number, count in changes:
        ready[number] = count
        since = min(since, at) if sum(ready) >= at_least else float("inf")
    return since
