"""A StatefulSet."""

from functools import cached_property

from chaoskube_shared import kube
from chaoskube_shared.kube import Json

from ..base import scaled
from ..updates import Strategy, Update
from ..workload import THIS_REVISION, Workload

_MOST_LABELLED = 100  # pods whose own labels are worked out


class StatefulSet(Workload):
    resource = kube.STATEFUL_SETS
    short_name = "sts"
    has_numbered_pods = True

    @cached_property
    def update(self) -> Update:
        strategy = self.spec.get("updateStrategy") or {}
        limits = strategy.get("rollingUpdate") or {}
        return Update(
            strategy=Strategy(strategy.get("type") or Strategy.ROLLING),
            unavailable=max(scaled(limits.get("maxUnavailable", 1), self.replicas, up=False), 1),
            explanation=f"{self.replicas_field}, and a StatefulSet stops a pod before it starts the next",
            partition=limits.get("partition", 0),
        )

    @property
    def labels_added(self) -> list[dict[str, str]]:
        first = self.spec.get("ordinals", {}).get("start", 0)
        return [
            {
                "controller-revision-hash": THIS_REVISION,
                "statefulset.kubernetes.io/pod-name": f"{self.name}-{number}",
                "apps.kubernetes.io/pod-index": str(number),
            }
            for number in range(first, first + min(self.replicas or 1, _MOST_LABELLED))
        ]

    @property
    def claim_templates(self) -> list[Json]:
        return self.spec.get("volumeClaimTemplates") or []

    @property
    def is_rolled_out(self) -> bool:
        is_updated = self.status.get("updatedReplicas", 0) >= self.replicas - self.update.partition
        return self.is_observed and (is_updated or self.update.strategy is Strategy.ON_DELETE)
