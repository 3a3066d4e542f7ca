"""Describes an observer that a probe keeps in the cluster for the whole run."""

from collections.abc import Callable
from dataclasses import dataclass, field

from chaoskube_faults._faults.lifecycle.mechanism import Mechanism
from chaoskube_faults._faults.lifecycle.plan import Objection


@dataclass(frozen=True, kw_only=True)
class ObserverPlan:
    """This says what the observer would do. Making one only reads from the cluster."""

    summary: str
    targets: list[str]
    objections: list[Objection]
    mechanism: Mechanism
    start: Callable[[], object]  # does nothing if it runs already
    notes: list[str] = field(default_factory=list)
