"""A StatefulSet."""

from functools import cached_property

from chaoskube_shared import kube
from chaoskube_shared.kube import Json

from ..base import scaled
from ..features import FeatureGate
from ..updates import Strategy, Update
from ..workload import THIS_REVISION, Workload

_MOST_LABELLED = 100  # pods whose own labels are worked out
_LIMITS = "spec.updateStrategy.rollingUpdate"

_MAX_UNAVAILABLE = FeatureGate("MaxUnavailableStatefulSet", on_since=(1, 37))


class StatefulSet(Workload):
    resource = kube.STATEFUL_SETS
    short_name = "sts"
    has_numbered_pods = True

    @cached_property
    def update(self) -> Update:
        strategy = self.spec.get("updateStrategy") or {}
        limits = strategy.get("rollingUpdate") or {}
        partition = limits.get("partition", 0)
        # Without the feature gate the API server drops the field, so one that it has stored counts.
        counts = self.is_stored or self.has_feature(_MAX_UNAVAILABLE)
        written = limits.get("maxUnavailable", 1)
        wanted = min(scaled(written, self.replicas, up=False), self.replicas - partition)
        explanation = f"{self.replicas_field}, and a StatefulSet stops a pod before it starts the next"
        return Update(
            strategy=Strategy(strategy.get("type") or Strategy.ROLLING),
            unavailable=max(wanted, 1) if counts else 1,
            explanation=f"{_LIMITS}.maxUnavailable is {written}" if counts and wanted > 1 else explanation,
            partition=partition,
            gate=_MAX_UNAVAILABLE if wanted > 1 and not self.is_stored else None,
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
    def limits_field(self) -> str | None:
        return _LIMITS if self.update.unavailable > 1 else None

    def spec_for_update(self, limits: dict[str, int]) -> Json:
        return super().spec_for_update(self.spec["updateStrategy"]["rollingUpdate"] | limits)

    @property
    def claim_templates(self) -> list[Json]:
        return self.spec.get("volumeClaimTemplates") or []

    @property
    def is_rolled_out(self) -> bool:
        is_updated = self.status.get("updatedReplicas", 0) >= self.replicas - self.update.partition
        return self.is_observed and (is_updated or self.update.strategy is Strategy.ON_DELETE)
