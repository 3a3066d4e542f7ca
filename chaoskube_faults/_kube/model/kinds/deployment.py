"""A Deployment."""

from functools import cached_property

from chaoskube_shared import kube
from chaoskube_shared.kube import Json

from ..base import scaled
from ..updates import Strategy, Update
from ..workload import Workload


def rolling_update(limits: Json, replicas: int, field: str) -> Update:
    """Read maxUnavailable and maxSurge, which are under `field`, as the Deployment controller does."""
    written = limits.get("maxUnavailable", "25%")
    unavailable, surge = scaled(written, replicas, up=False), scaled(limits.get("maxSurge", "25%"), replicas, up=True)
    return Update(
        strategy=Strategy.ROLLING,
        unavailable=unavailable if unavailable or surge else 1,
        surge=surge,
        explanation=f"{field}.maxUnavailable is {written}",
    )


class Deployment(Workload):
    resource = kube.DEPLOYMENTS
    short_name = "deploy"
    revision_label = "pod-template-hash"
    has_progress_deadline = True

    @cached_property
    def update(self) -> Update:
        strategy = self.spec.get("strategy") or {}
        if strategy.get("type") == Strategy.RECREATE:
            explanation = "spec.strategy.type is Recreate"
            return Update(strategy=Strategy.RECREATE, unavailable=self.replicas, explanation=explanation)
        return rolling_update(strategy.get("rollingUpdate") or {}, self.replicas, self.limits_field)

    @property
    def limits_field(self) -> str:
        return "spec.strategy.rollingUpdate"

    @property
    def is_rolled_out(self) -> bool:
        counts = (self.status.get(key, 0) for key in ("replicas", "updatedReplicas", "availableReplicas"))
        return self.is_observed and all(count == self.replicas for count in counts)
