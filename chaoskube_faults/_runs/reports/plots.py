"""Draws the report's plots of requests, latency and Ready pods. Each fills a box of 100 by 100."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from chaoskube_faults._faults.lifecycle.observer import Availability
from chaoskube_faults._kube import units

type Place = Callable[[float], float]

_SHOWN = 12
_TOP = 92  # leaves room for the line's own width


class Band(NamedTuple):
    left: float
    width: float


class Plot(NamedTuple):
    kind: str
    name: str
    summary: str
    shapes: dict[str, str]  # an SVG path for each class
    outages: list[Band]
    blind: list[Band]


def plots_of(entries: list[Availability], place: Place) -> Iterator[Plot]:
    for entry in entries[:_SHOWN]:
        outages, blind = (
            [Band(place(began), round(place(ended) - place(began), 2)) for began, ended in found]
            for found in (entry["outages"], entry["blind"])
        )
        name = f"{entry['namespace']}/{entry['name'].partition('/')[2]}"
        if "requests" in entry:
            yield Plot(
                "requests to",
                name,
                f"{entry['failed'] or 'none'} failed",
                _success(entry, place),
                [],
                blind,
            )
            slowest = max((point["slowest"] or 0 for point in entry["traffic"]), default=0)
            yield Plot(
                "response time of",
                name,
                f"up to {units.format_seconds(slowest)}",
                _latency(entry, place, slowest),
                [],
                blind,
            )
        else:
            summary = f"fewest: {entry['lowest']}, needed: {entry['floor']}"
            yield Plot("Ready pods of", name, summary, _ready(entry, place), outages, blind)


def _column(left: float, right: float, bottom: float, top: float) -> str:
    """Return the SVG path of one column. Heights are shares of the box, from its foot."""
    return (
        f"M{left:g} {100 - bottom * _TOP:.1f}V{100 - top * _TOP:.1f}H{right:g}V{100 - bottom * _TOP:.1f}Z"
        if top > bottom
        else ""
    )


def _success(entry: Availability, place: Place) -> dict[str, str]:
    shapes = {"succeeded": "", "failed": ""}
    for point in entry["traffic"]:
        left, right = place(point["at"]), place(point["at"] + point["seconds"])
        share = 1 - point["failed"] / point["requests"]
        shapes["succeeded"] += _column(left, right, 0, share)
        shapes["failed"] += _column(left, right, share, 1)
    return shapes


def _latency(entry: Availability, place: Place, highest: float) -> dict[str, str]:
    shapes = {"slowest": "", "median": ""}
    for point in entry["traffic"]:
        left, right = place(point["at"]), place(point["at"] + point["seconds"])
        shapes["slowest"] += _column(left, right, 0, (point["slowest"] or 0) / (highest or 1))
        shapes["median"] += _column(left, right, 0, (point["median"] or 0) / (highest or 1))
    return shapes


def _ready(entry: Availability, place: Place) -> dict[str, str]:
    points = entry["ready"]
    highest = max(max(point["ready"], point["floor"], 1) for point in points)
    shapes = {"succeeded": "", "floor": ""}
    for point, right in zip(points, [*(place(later["at"]) for later in points[1:]), 100], strict=True):
        shapes["succeeded"] += _column(place(point["at"]), right, 0, point["ready"] / highest)
        shapes["floor"] += f"M{place(point['at']):g} {100 - point['floor'] / highest * _TOP:.1f}H{right:g}"
    return shapes
