"""Notes when a node was cordoned and when its last pod left, so that a drain is timed whenever it is asked about."""

import time

from chaoskube_faults._faults.lifecycle.observer import Observer
from chaoskube_faults._kube import Api, Json, Query, View, kube, objects
from chaoskube_faults._kube.pod_state import State, state_of
from chaoskube_faults._kube.workloads import slim_pod


class Drain(Observer):
    def __init__(self, api: Api, node: str, ns: str | None, labels: str) -> None:
        self.exists = False
        self.cordoned_at: float | None = None
        self.emptied_at: float | None = None
        self.left: dict[str, Json] = {}
        pods = Query(kube.PODS, ns, labels, f"spec.nodeName={node}", keep=slim_pod)
        self.view = View(api, Query.named(kube.NODES, node), pods, listener=self._notice).__enter__()

    @property
    def seconds(self) -> float:
        """Return how long the drain took, or has taken so far."""
        began = self.cordoned_at or time.time()
        return round(max((time.time() if self.left else self.emptied_at or began) - began, 0), 3)

    def stop(self) -> list[str]:
        self.view.close()
        return []

    def _notice(self, item: Json, gone: bool) -> None:
        if item["kind"] == "Node":
            self.exists = not gone
            self.cordoned_at = (self.cordoned_at or time.time()) if item["spec"].get("unschedulable") else None
        elif (objects.controller_of(item) or {}).get("kind") not in ("DaemonSet", "Node"):
            if not gone and state_of(item) != State.FINISHED:
                self.left[item["metadata"]["uid"]] = item
            elif self.left.pop(item["metadata"]["uid"], None):
                self.emptied_at = time.time()
