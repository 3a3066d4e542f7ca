"""The autoscalers that own a workload's replicas. Each adapter says where its kind keeps the target and the range."""

from typing import ClassVar

from chaoskube_shared import kube
from chaoskube_shared.kube import Json, Resource

from .base import Identity, KubeObject


class Autoscaler(KubeObject):
    minimum_field: ClassVar[str]
    maximum_field: ClassVar[str]
    default_minimum: ClassVar[int] = 1

    @property
    def target(self) -> Identity:
        reference = self.spec["scaleTargetRef"]
        return Identity(self.ns, reference.get("kind", kube.DEPLOYMENTS.kind), reference["name"])

    @property
    def minimum(self) -> int:
        """The fewest pods with which its workload runs. One that is scaled to zero comes back with one."""
        return max(int(self.spec.get(self.minimum_field, 1)), 1)

    @property
    def scales_to_zero(self) -> bool:
        return bool(self.spec.get(self.minimum_field, self.default_minimum) == 0)

    def spec_for_at_least(self, replicas: int) -> Json:
        """Return the fields that raise its minimum, and its maximum if that would be lower."""
        is_capped = self.spec.get(self.maximum_field, replicas) < replicas
        return {self.minimum_field: replicas} | ({self.maximum_field: replicas} if is_capped else {})

    def leaves_alone(self, written_replicas: int | None) -> bool:
        return False


class HorizontalPodAutoscaler(Autoscaler):
    resource = Resource("autoscaling/v2", "horizontalpodautoscalers", "HorizontalPodAutoscaler")
    minimum_field, maximum_field = "minReplicas", "maxReplicas"

    def leaves_alone(self, written_replicas: int | None) -> bool:
        return written_replicas == 0


class ScaledObject(Autoscaler):
    """KEDA's autoscaler, which also scales a workload up from zero."""

    resource = Resource("keda.sh/v1alpha1", "scaledobjects", "ScaledObject")
    minimum_field, maximum_field = "minReplicaCount", "maxReplicaCount"
    default_minimum = 0


# Of two for one workload the later counts, since KEDA makes a HorizontalPodAutoscaler of its own.
AUTOSCALERS: tuple[type[Autoscaler], ...] = (HorizontalPodAutoscaler, ScaledObject)
