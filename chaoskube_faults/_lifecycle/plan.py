"""What a fault would do. Making a plan only reads from the cluster."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from chaoskube_faults._cluster import Json, units
from chaoskube_faults._cluster.permissions import Needs
from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_faults._inputs.settings import Guard

if TYPE_CHECKING:
    from .fault import Fault


class Site(NamedTuple):
    """Where a fault's own objects go."""

    name: str
    namespace: str
    temporary: bool  # the namespace is made for the fault


class Objection(NamedTuple):
    guard: Guard
    reason: str


class Strength(NamedTuple):
    asked: str
    measured: str | None


@dataclass(frozen=True, kw_only=True)
class Plan:
    site: Site
    summary: str
    duration: float
    targets: list[str]
    objections: list[Objection]
    notes: list[str] = field(default_factory=list)

    addon: Literal["registry", "admission", "eviction"]
    rules: Json
    nodes: list[str] = field(default_factory=list)  # a proxy on each; with none, one proxy anywhere
    host_paths: list[Json] = field(default_factory=list)
    certificates: dict[str, str] = field(default_factory=dict)  # a Service's name, and the key that it presents
    grants: Needs = frozenset()  # what the proxy may do besides ending its fault
    target_ns: str | None = None  # where grants with the scope "target" count; None for everywhere

    engage: Callable[["Fault"], None] = lambda _: None  # returns once the fault is in force
    creates: list[str] = field(default_factory=list)  # what `engage` adds
    undo: list[Json] = field(default_factory=list)
    undo_seconds: float = 0  # what undo may need beyond the setting `undo_timeout`
    exclusive: list[Json] = field(default_factory=list)

    strength: Callable[[list[Json]], list[Strength]] = lambda _: []  # from each proxy's totals
    if_no_hits: str = ""


def claim(kind: str, ns: str | None, selector: LabelSelector, **others: list[str]) -> list[Json]:
    """For `exclusive`. Selectors that ask for different values of one label cannot pick the same object."""
    labels = {f"label:{term.key}": list(term.values) for term in selector.terms if term.operator == "In"}
    return [{"kind": [kind], "ns": [ns] if ns else [], **labels, **others}]


def delay_strength(delay: float, jitter: float = 0) -> Callable[[list[Json]], list[Strength]]:
    def strength(totals: list[Json]) -> list[Strength]:
        asked = units.format_seconds(delay) + (f" ± {units.format_seconds(jitter)}" if jitter else "")
        worst = max((t["delay"] for t in totals if t.get("delay")), key=lambda delay: delay["p99"], default=None)
        return [Strength(asked, f"p50 {worst['p50']:.3f}s, p99 {worst['p99']:.3f}s" if worst else None)]

    return strength
