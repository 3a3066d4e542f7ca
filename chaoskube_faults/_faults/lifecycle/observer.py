"""Defines what an observer is to a run, and what it adds to the result. docs/formats.md describes the fields."""

from typing import NotRequired, TypedDict

from chaoskube_shared.spans import Span


class ReadyPoint(TypedDict):
    at: float
    ready: int
    floor: int


class TrafficPoint(TypedDict):
    at: float
    seconds: float
    requests: int
    failed: int
    median: float | None
    slowest: float | None


class Availability(TypedDict):
    namespace: str
    name: str
    outage_seconds: float
    outages: list[Span]
    blind: list[Span]
    # Of a workload.
    floor: NotRequired[int]
    lowest: NotRequired[int]
    ready: NotRequired[list[ReadyPoint]]
    replacement_seconds: NotRequired[float]  # of outage that only came from replacing pods to begin or end a fault
    # Of a Service with traffic.
    requests: NotRequired[int]
    failed: NotRequired[int]
    failed_share: NotRequired[float]  # during its outages
    failed_in_replacements: NotRequired[int]  # left out of the other figures, for the same reason
    failures: NotRequired[dict[str, int]]
    traffic: NotRequired[list[TrafficPoint]]


class Observer:
    """An observer watches something for a whole run. By default it reports nothing, and holds nothing."""

    subject: tuple[str, str] | None = None  # a namespace and a title, if it watches only one object

    def report(self, since: float | None) -> list[Availability]:
        """Return what users saw. `since` is when the method began, if it has."""
        return []

    def stop(self) -> list[str]:
        """Stop watching, and return what is left in the cluster."""
        return []
