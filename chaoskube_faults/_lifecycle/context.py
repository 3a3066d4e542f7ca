"""What an activity works with: the cluster, the settings and the run that it is part of."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from chaoskube_faults._cluster import Json, Query, kube, objects, record, tolerating
from chaoskube_faults._cluster.connect import Cluster, connect
from chaoskube_faults._cluster.workloads import node_query
from chaoskube_faults._inputs import Missing, Refused, suggestion
from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_faults._inputs.settings import Settings

from . import guards, session
from .plan import Site

MAX_NODES = 500
_LOOK_BACK = 600


class Context:
    def __init__(self, configuration: Mapping[str, Any] | None, secrets: Mapping[str, Any] | None) -> None:
        self.configuration = dict(configuration or {})
        self.secrets = dict(secrets or {})
        self.settings = Settings.load(configuration)
        self.session = session.current()
        self.allowed: set[str] = set(self.settings.allow)  # the guards that the user has overridden

    @cached_property
    def api(self) -> Cluster:
        cluster = connect(self.secrets)
        guards.check_identity(cluster, self.settings)
        return cluster

    @property
    def started(self) -> float:
        return math.floor(self.session.started + self.api.clock_skew)

    def since(self, look_back: float | None = None) -> float:
        """From when events count, by the cluster's clock: the run's start, or without our control the last minutes."""
        if look_back is None and self.session.controlled:
            return self.started
        return self.api.now() - (_LOOK_BACK if look_back is None else look_back)

    def newest(self, items: list[Json]) -> list[Json]:
        """Those that were created during the run, or all if none was."""
        return [item for item in items if objects.created_at(item) >= self.since()] or items

    def namespace(self, ns: str) -> Json:
        upcoming = (
            item for item in self.session.upcoming if (item["kind"], objects.name_of(item)) == ("Namespace", ns)
        )
        if found := self.api.find(kube.NAMESPACES.at(name=ns)) or next(upcoming, None):
            return found
        known = []
        with tolerating(403):
            known = [objects.name_of(namespace) for namespace in Query(kube.NAMESPACES).list(self.api)]
        raise Missing(f"The namespace {ns!r} does not exist{suggestion(ns, known)}")

    def ready_nodes(self, selector: LabelSelector) -> list[Json]:
        nodes = [
            node
            for node in node_query(selector).list(self.api)
            if objects.is_true(node, "Ready") and objects.labels_of(node).get("kubernetes.io/os") != "windows"
        ]
        if not nodes:
            raise Missing(f"No ready Linux node matches node_selector={str(selector)!r}")
        if len(nodes) > MAX_NODES:
            raise Refused(f"node_selector={str(selector)!r} picks {len(nodes)} nodes, and the limit is {MAX_NODES}")
        return nodes

    @cached_property
    def standing_namespace(self) -> str | None:
        if chosen := self.settings.proxy_namespace:
            return objects.name_of(self.namespace(chosen))
        if self.api.find(kube.NAMESPACES.at(name=record.MANAGER)):
            return record.MANAGER
        if self.settings.proxy_pull_secret:
            raise Refused("chaoskube_proxy_pull_secret needs chaoskube_proxy_namespace: the namespace that holds it")
        return None

    def new_site(self) -> Site:
        name = self.session.new_name()
        return Site(name, self.standing_namespace or name, temporary=not self.standing_namespace)
