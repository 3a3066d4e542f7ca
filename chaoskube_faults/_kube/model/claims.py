"""A PersistentVolumeClaim."""

from chaoskube_shared import kube

from .base import KubeObject


class Claim(KubeObject):
    resource = kube.CLAIMS

    @property
    def access_modes(self) -> list[str]:
        return self.spec.get("accessModes") or []

    @property
    def is_for_one_pod(self) -> bool:
        return "ReadWriteOncePod" in self.access_modes

    @property
    def is_for_one_node(self) -> bool:
        return not {"ReadWriteMany", "ReadOnlyMany"} & set(self.access_modes)
