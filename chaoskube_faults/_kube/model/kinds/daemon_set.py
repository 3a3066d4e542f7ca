"""A DaemonSet."""

from functools import cached_property

from chaoskube_shared import kube

from ..base import scaled
from ..updates import Strategy, Update
from ..workload import THIS_REVISION, Workload


class DaemonSet(Workload):
    resource = kube.DAEMON_SETS
    short_name = "ds"
    runs_on_every_node = True
    has_a_scale = False

    @cached_property
    def replicas(self) -> int:
        if self.status.get("observedGeneration"):
            return int(self.status["desiredNumberScheduled"])
        neighbours = self.application.neighbours
        return len(neighbours.nodes_for(self)) if neighbours.nodes else self.application.node_count

    @property
    def labels_added(self) -> list[dict[str, str]]:
        return [dict.fromkeys(("controller-revision-hash", "pod-template-generation"), THIS_REVISION)]

    @cached_property
    def update(self) -> Update:
        strategy = self.spec.get("updateStrategy") or {}
        limits = strategy.get("rollingUpdate") or {}
        written, surge = limits.get("maxUnavailable", 1), scaled(limits.get("maxSurge", 0), self.replicas, up=True)
        return Update(
            strategy=Strategy(strategy.get("type") or Strategy.ROLLING),
            unavailable=scaled(written, self.replicas, up=True) or (0 if surge else 1),
            surge=surge,
            explanation=f"{self.limits_field}.maxUnavailable is {written}",
        )

    @property
    def limits_field(self) -> str:
        return "spec.updateStrategy.rollingUpdate"

    @property
    def is_rolled_out(self) -> bool:
        is_updated = self.status.get("updatedNumberScheduled", 0) >= self.replicas
        return self.is_observed and (is_updated or self.update.strategy is Strategy.ON_DELETE)
