"""A Node, as far as the scheduler's filters read it."""

from functools import cached_property

from chaoskube_shared import kube
from chaoskube_shared.kube import Json

from .base import KubeObject

HOST = "kubernetes.io/hostname"
NODE_POOL = "karpenter.sh/nodepool"
CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}


class Node(KubeObject):
    resource = kube.NODES

    @cached_property
    def topology(self) -> dict[str, str]:
        """Its labels, with the one that the kubelet always sets."""
        return {HOST: self.name} | self.labels

    @cached_property
    def taints(self) -> list[Json]:
        """The taints that keep new pods away."""
        hard = [taint for taint in self.spec.get("taints", ()) if taint["effect"] != "PreferNoSchedule"]
        return hard + ([CORDON] if self.spec.get("unschedulable") else [])
