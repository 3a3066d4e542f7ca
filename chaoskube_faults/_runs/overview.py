"""Pods, nodes and warnings as they are now, for the live view. It keeps no history, so it can run for days."""

import time
from collections import Counter, deque
from contextlib import ExitStack
from typing import Self

from chaoskube_faults._cluster import ApiError, Json, Query, View, kube, log, objects
from chaoskube_faults._cluster.connect import Cluster
from chaoskube_faults._cluster.pod_state import State, state_of
from chaoskube_faults._cluster.workloads import event_query, node_query, slim_pod
from chaoskube_faults._inputs.selectors import EVERYTHING


class Overview:
    def __init__(self, api: Cluster, namespaces: list[str]) -> None:
        self._api = api
        self._views = ExitStack()
        self._watched: list[View] = []
        self.namespaces = namespaces
        self.began = time.time()
        self.latest_warnings: deque[str] = deque(maxlen=5)

    def __enter__(self) -> Self:
        for query in [node_query(EVERYTHING), *(query for ns in self.namespaces for query in self._queries(ns))]:
            try:
                self._watched.append(self._views.enter_context(View(self._api, query, listener=self._notice)))
            except ApiError as error:
                log.warning("The timeline will lack %s: %s", query.resource.plural, error)
        return self

    def __exit__(self, *_: object) -> None:
        self._views.close()

    def counts(self, kind: str) -> Counter[str]:
        items = (item for view in self._watched for item in view.lists()[0] if item["kind"] == kind)
        return Counter(map(_pod_state if kind == "Pod" else node_phase, items))

    def _queries(self, ns: str) -> list[Query]:
        return [Query(kube.PODS, ns, keep=slim_pod), event_query(ns, type="Warning")]

    def _notice(self, item: Json, gone: bool) -> None:
        if item["kind"] == "Event" and not gone and self._is_recent(item) and is_warning(item):
            self.latest_warnings.append(f"{objects.subject_of(item)}: {item.get('reason')}, {item.get('message')}")

    def _is_recent(self, event: Json) -> bool:
        return objects.last_seen(event) >= int(self.began + self._api.clock_skew)


def is_warning(event: Json) -> bool:
    return bool(event.get("type") == "Warning" and event["involvedObject"].get("kind") != "Node")


def _pod_state(pod: Json) -> str:
    """As kubectl would word it."""
    state = state_of(pod)
    reasons = [waiting["reason"] for waiting in objects.waiting_states(pod) if "reason" in waiting]
    return str(reasons[0] if reasons and state in (State.PULL_FAILED, State.FAILING) else state)


def node_phase(node: Json) -> str:
    pressed = any(objects.is_true(node, f"{what}Pressure") for what in ("Memory", "Disk", "PID"))
    return "healthy" if objects.is_true(node, "Ready") and not pressed else "unhealthy"
