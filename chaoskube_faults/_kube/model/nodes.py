"""A Node, as far as the scheduler's filters read it, and a group of them."""

from collections import Counter
from functools import cached_property

from chaoskube_shared import kube
from chaoskube_shared.kube import Json

from .base import KubeObject

HOST = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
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


class Nodes:
    """Some nodes. Many workloads may use the same ones, so each answer about them is worked out once."""

    def __init__(self, nodes: list[Node]) -> None:
        self._nodes = nodes
        self._sizes: dict[str, Counter[str]] = {}

    def __len__(self) -> int:
        return len(self._nodes)

    def domains(self, key: str) -> Counter[str]:
        """Return how many of them have each value of a label."""
        if key not in self._sizes:
            self._sizes[key] = Counter(node.topology[key] for node in self._nodes if key in node.topology)
        return self._sizes[key]
