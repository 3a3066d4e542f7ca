"""Describes what a fault would do. Making a plan only reads from the cluster."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, NotRequired, TypedDict

from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_faults._kube import record, units
from chaoskube_shared.lines import Totals

from .mechanism import Mechanism


class Objection(NamedTuple):
    guard: str
    reason: str


class Strength(TypedDict):
    asked: str
    measured: str | None
    told: NotRequired[str]  # a sentence, where `measured` alone does not say what was measured


type Measure = Callable[[list[Totals]], list[Strength]]  # from each proxy's totals


@dataclass(frozen=True, kw_only=True)
class Plan:
    mechanism: Mechanism
    summary: str
    duration: float
    targets: list[str]
    objections: list[Objection]
    notes: list[str] = field(default_factory=list)
    exclusive: list[record.Reservation] = field(default_factory=list)
    strength: Measure = lambda _: []
    if_no_hits: str = ""
    needs_calls: bool = False  # it takes effect only when a program calls out


def reservation(kind: str, ns: str | None, selector: LabelSelector, **others: list[str]) -> list[record.Reservation]:
    """Return what a plan reserves. Selectors that ask for different values of a label cannot pick the same object."""
    labels = {f"label:{term.key}": list(term.values) for term in selector.terms if term.operator == "In"}
    return [{"kind": [kind], "ns": [ns] if ns else [], **labels, **others}]


def delay_strength(delay: float, jitter: float = 0) -> Measure:
    def strength(totals: list[Totals]) -> list[Strength]:
        asked = units.format_seconds(delay) + (f" ± {units.format_seconds(jitter)}" if jitter else "")
        worst = max((found.delay for found in totals if found.delay), key=lambda delay: delay.p99, default=None)
        if not worst:
            return [Strength(asked=asked, measured=None)]
        told = f"It added a delay of {worst.p50:.3f}s at the median, and {worst.p99:.3f}s at the 99th percentile"
        return [Strength(asked=asked, measured=f"p50 {worst.p50:.3f}s, p99 {worst.p99:.3f}s", told=told)]

    return strength
