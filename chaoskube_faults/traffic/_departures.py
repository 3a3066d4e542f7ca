"""Measures how long each deleted pod stayed among a Service's endpoints, whatever lag was asked for."""

import time
from contextlib import ExitStack
from dataclasses import dataclass

from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_faults._kube import Json, Query, View, kube, objects, tolerating
from chaoskube_faults._kube.client.connect import Cluster
from chaoskube_faults._kube.workloads import pod_query


@dataclass
class Departure:
    """This holds when a pod was deleted, and when the endpoints followed, by the runner's clock."""

    deleted: float
    dropped: float | None = None
    uid: str = ""

    @property
    def lag(self) -> float:
        return max((self.dropped or time.time()) - self.deleted, 0)


class Departures:
    """It stays empty where EndpointSlices may not be watched."""

    def __init__(self, api: Cluster, ns: str, service: str, selector: LabelSelector) -> None:
        self._api = api
        self._deleted: dict[str, float] = {}  # each of these is by a pod's uid
        self._dropped: dict[str, float | None] = {}
        self._ready: dict[str, set[str]] = {}  # by the slice's name
        self._stack = ExitStack()
        slices = Query(kube.ENDPOINT_SLICES, ns, f"kubernetes.io/service-name={service}")
        with tolerating(403):
            self._stack.enter_context(View(api, slices, pod_query(ns, selector), listener=self._notice))

    def so_far(self) -> list[Departure]:
        dropped = self._dropped.copy()
        return [Departure(at, dropped[uid], uid) for uid, at in self._deleted.copy().items() if uid in dropped]

    def close(self) -> None:
        self._stack.close()

    def _notice(self, item: Json, gone: bool) -> None:
        metadata, now = item["metadata"], time.time()
        if item["kind"] == "Pod":
            if objects.is_terminating(item):
                # The watch may be late too. The timestamp is in whole seconds, so the deletion was within one of it.
                stamped = objects.epoch(metadata["deletionTimestamp"]) - metadata.get("deletionGracePeriodSeconds", 0)
                self._deleted.setdefault(metadata["uid"], min(now, stamped + 1 - self._api.clock_skew))
            return
        endpoints = [] if gone else item.get("endpoints") or []
        # Under publishNotReadyAddresses, one that stops stays ready. That is the Service's own doing, and no lag.
        endpoints = [one for one in endpoints if not one["conditions"].get("terminating")]
        ready = {one.get("targetRef", {}).get("uid", "") for one in endpoints if one["conditions"].get("ready")}
        self._dropped |= dict.fromkeys(self._ready.get(metadata["name"], set()) - ready, now) | dict.fromkeys(ready)
        self._ready[metadata["name"]] = ready
