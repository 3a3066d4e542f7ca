"""Watches services, pods, nodes and warnings as they are now. It keeps no history, so a live view can run for days."""

import time
from collections import Counter, deque
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import NamedTuple, Self

from chaoskube_faults._faults.activities.guards import is_system
from chaoskube_faults._inputs.selectors import EVERYTHING
from chaoskube_faults._kube import ApiError, Json, Query, View, kube, log, objects, tolerating
from chaoskube_faults._kube.client.connect import Cluster
from chaoskube_faults._kube.pod_state import State, state_of
from chaoskube_faults._kube.workloads import event_query, node_query, slim_pod

_MOST_NAMESPACES = 10
_SERVICE_NAME = "kubernetes.io/service-name"


class WarningEvent(NamedTuple):
    at: float
    subject: str
    reason: str
    message: str


class Endpoints(NamedTuple):
    ready: int
    known: int


class Overview:
    def __init__(self, api: Cluster, namespaces: list[str]) -> None:
        self._api = api
        self._views = ExitStack()
        self._watched: list[View] = []
        self._slices: list[View] = []
        self.namespaces = namespaces
        self.began = time.time()
        self.latest_warnings: deque[WarningEvent] = deque(maxlen=50)

    def __enter__(self) -> Self:
        for query in [node_query(EVERYTHING), *(query for ns in self.namespaces for query in self._queries(ns))]:
            # Events stay for an hour, several for each pod, and nothing here reads one twice.
            view = View(self._api, replace(query, listed=query.resource != kube.EVENTS), listener=self._notice)
            try:
                self._watched.append(self._views.enter_context(view))
            except ApiError as error:
                log.warning(
                    "The report's timeline will not show %s, because they cannot be watched: %s",
                    query.resource.plural,
                    error,
                )
        for ns in self.namespaces:
            with suppress(ApiError):  # an older role may not read them
                view = View(self._api, Query(kube.ENDPOINT_SLICES, ns), listener=lambda *_: None)
                self._slices.append(self._views.enter_context(view))
        return self

    def __exit__(self, *_: object) -> None:
        self._views.close()

    @property
    def error(self) -> ApiError | None:
        """Return why the overview may be out of date, if it may."""
        return next(filter(None, (view.error for view in self._watched[:2])), None)

    def counts(self, kind: str) -> Counter[str]:
        items = (item for view in self._watched for item in view.lists()[0] if item["kind"] == kind)
        return Counter(map(_pod_state if kind == "Pod" else node_phase, items))

    def services(self) -> dict[tuple[str, str], Endpoints]:
        """Count each Service's endpoints. A pod is in one slice for each family of addresses, and counts once."""
        ready: dict[tuple[str, str], dict[str, bool]] = {}
        for found in (item for view in self._slices for item in view.lists()[0]):
            key = found["metadata"]["namespace"], objects.labels_of(found).get(_SERVICE_NAME, "")
            if key[1] and key != ("default", "kubernetes") and not key[1].startswith(objects.MANAGER):
                ready.setdefault(key, {}).update(
                    (
                        each.get("targetRef", {}).get("name") or each["addresses"][0],
                        each["conditions"].get("ready", True),
                    )
                    for each in found.get("endpoints") or ()
                    if not each["conditions"].get("terminating")
                )
        return {key: Endpoints(sum(states.values()), len(states)) for key, states in ready.items()}

    def _queries(self, ns: str) -> list[Query]:
        return [Query(kube.PODS, ns, keep=slim_pod), event_query(ns, type="Warning")]

    def _notice(self, item: Json, gone: bool) -> None:
        if item["kind"] == "Event" and not gone and self._is_recent(item) and is_warning(item):
            texts = objects.subject_of(item), item.get("reason", ""), item.get("message", "")
            self.latest_warnings.append(WarningEvent(time.time(), *texts))

    def _is_recent(self, event: Json) -> bool:
        return objects.last_seen(event) >= int(self.began + self._api.clock_skew)


def ordinary_namespaces(api: Cluster) -> list[str]:
    """Return the namespaces to watch where nothing names one."""
    names = ["default"]
    with tolerating(403):
        names = [objects.name_of(namespace) for namespace in Query(kube.NAMESPACES).list(api)]
    return sorted(ns for ns in names if not is_system(ns) and not ns.startswith(objects.MANAGER))[:_MOST_NAMESPACES]


def is_warning(event: Json) -> bool:
    return bool(event.get("type") == "Warning" and event["involvedObject"].get("kind") != "Node")


def _pod_state(pod: Json) -> str:
    """Return the pod's state as kubectl would word it."""
    state = state_of(pod)
    reasons = [waiting["reason"] for waiting in objects.waiting_states(pod) if "reason" in waiting]
    return str(reasons[0] if reasons and state in (State.PULL_FAILED, State.FAILING) else state)


def node_phase(node: Json) -> str:
    pressed = any(objects.is_true(node, f"{what}Pressure") for what in ("Memory", "Disk", "PID"))
    return "healthy" if objects.is_true(node, "Ready") and not pressed else "unhealthy"
