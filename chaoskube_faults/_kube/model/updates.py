"""How a workload replaces its pods when its template changes, in the same terms for every kind."""

from dataclasses import dataclass
from enum import StrEnum

from .features import FeatureGate


class Strategy(StrEnum):
    ROLLING = "RollingUpdate"
    RECREATE = "Recreate"
    ON_DELETE = "OnDelete"


@dataclass(frozen=True, kw_only=True)
class Update:
    strategy: Strategy
    unavailable: int = 0  # how many pods may be missing at once
    surge: int = 0  # how many may run beyond its replicas
    explanation: str = ""  # the clause that names the field behind `unavailable`
    partition: int = 0  # how many pods keep the old template
    starts_all_first: bool = False  # no old pod stops until the whole surge is Ready
    old_pods_stay: int = 0  # for how many seconds after requests have moved to the new ones
    needs_promotion: bool = False  # it stops half-way until someone promotes it
    gate: FeatureGate | None = None  # the feature gate on which `unavailable` depends
