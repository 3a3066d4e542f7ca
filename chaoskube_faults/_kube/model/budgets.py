"""A PodDisruptionBudget."""

from functools import cached_property

from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_shared import kube

from .base import KubeObject, scaled


class Budget(KubeObject):
    resource = kube.BUDGETS

    @cached_property
    def selector(self) -> LabelSelector | None:
        """The pods that it covers. An empty selector covers the whole namespace, and an absent one nothing."""
        return LabelSelector.from_api(self.spec["selector"]) if "selector" in self.spec else None

    def covers(self, labels: dict[str, str]) -> bool:
        return self.selector is not None and self.selector.matches(labels)

    @cached_property
    def limit(self) -> str | None:
        """The field that limits evictions, if it has one."""
        return next((field for field in ("maxUnavailable", "minAvailable") if field in self.spec), None)

    @property
    def counts_replicas(self) -> bool:
        """Whether its limit is a share of the replicas of its pods' controllers, and not a plain number of pods."""
        return self.limit == "maxUnavailable" or isinstance(self.spec.get("minAvailable"), str)

    def pods_kept_of(self, covered: int) -> int:
        if "maxUnavailable" in self.spec:
            return max(covered - scaled(self.spec["maxUnavailable"], covered, up=True), 0)
        return min(scaled(self.spec.get("minAvailable", 0), covered, up=True), covered)
