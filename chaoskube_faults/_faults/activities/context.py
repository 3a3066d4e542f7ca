"""Gives an activity what it works with: the cluster, the settings and the run that it is part of."""

import math
import time
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from chaoskube_faults._faults.lifecycle.fault import ActiveFault
from chaoskube_faults._faults.lifecycle.fixtures import Fixtures
from chaoskube_faults._faults.lifecycle.mechanism import ProxyLocation
from chaoskube_faults._faults.lifecycle.plan import Plan
from chaoskube_faults._faults.lifecycle.run import Run
from chaoskube_faults._faults.observers.history import History
from chaoskube_faults._faults.observers.readiness import ReadinessObserver
from chaoskube_faults._faults.records.base_run import ClusterAccess
from chaoskube_faults._inputs import Missing, Refused, suggestion
from chaoskube_faults._inputs.images import Image
from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_faults._inputs.settings import Settings
from chaoskube_faults._kube import Json, Query, kube, objects, tolerating
from chaoskube_faults._kube.client.connect import Cluster, connect
from chaoskube_faults._kube.model import Application, Workload
from chaoskube_faults._kube.owners import choose_workload
from chaoskube_faults._kube.workloads import controllers_in, node_query

from .proxy_image import choose_image

MAX_NODES = 500
_LOOK_BACK = 600


class Context:
    def __init__(self, configuration: Mapping[str, Any] | None, secrets: Mapping[str, Any] | None) -> None:
        self.configuration = dict(configuration or {})
        self.secrets = dict(secrets or {})
        self.settings = Settings.load(configuration)
        self.run = Run.of(configuration)
        self.allowed: set[str] = set(self.settings.allow)  # the guards that the user has overridden

    @cached_property
    def api(self) -> Cluster:
        cluster = connect(self.secrets)
        _check_identity(cluster, self.settings)
        return cluster

    @property
    def access(self) -> ClusterAccess:
        return ClusterAccess(self.api, self.settings, self.secrets, self.run)

    @property
    def fixtures(self) -> Fixtures:
        return self.run.fixtures(self.access)

    def inject(self, action: str, plan: Plan) -> ActiveFault:
        return self.run.inject(self.access, action, plan)

    @property
    def started(self) -> float:
        return math.floor(self.run.clock.started + self.api.clock_skew)

    def since(self, look_back: float | None = None) -> float:
        """Return from when events count, by the cluster's clock. With our control, that is the run's start."""
        if look_back is None and self.run.controlled:
            return self.started
        return self.api.now() - (_LOOK_BACK if look_back is None else look_back)

    def newest(self, items: list[Json]) -> list[Json]:
        """Return the items that were created during the run, or all of them if none was."""
        return [item for item in items if objects.created_at(item) >= self.since()] or items

    def namespace(self, ns: str) -> Json:
        upcoming = (
            item for item in self.run.preview.upcoming if (item["kind"], objects.name_of(item)) == ("Namespace", ns)
        )
        if found := self.api.find(kube.NAMESPACES.at(name=ns)) or next(upcoming, None):
            return found
        known = []
        with tolerating(403):
            known = [objects.name_of(namespace) for namespace in Query(kube.NAMESPACES).list(self.api)]
        raise Missing(f"The namespace {ns!r} does not exist{suggestion(ns, known)}")

    def existing_and_upcoming(self, query: Query) -> list[Json]:
        """List what matches, and what earlier steps will create. A step that is checked beforehand may name that."""
        upcoming = [
            item
            for item in self.run.preview.upcoming
            if (item["kind"], item["metadata"].get("namespace")) == (query.resource.kind, query.ns)
        ]
        return list({objects.name_of(item): item for item in [*upcoming, *query.list(self.api)]}.values())

    def controllers(self, ns: str) -> list[Json]:
        queries = (Query(resource, ns) for resource in controllers_in(self.api, ns))
        return [item for query in queries for item in self.existing_and_upcoming(query)]

    def workloads(self, ns: str, *, with_budgets: bool = False) -> list[Workload]:
        """Return the workloads that keep pods running. Budgets that may not be listed are taken to be absent."""
        items = self.controllers(ns)
        with tolerating(403):
            items += self.budgets(ns) if with_budgets else []
        return Application(items).workloads

    def workload(self, ns: str, spelling: str, *, with_budgets: bool = False) -> Workload:
        return choose_workload(self.workloads(ns, with_budgets=with_budgets), ns, spelling)

    def workloads_behind(self, ns: str, selector: LabelSelector, *, with_budgets: bool = False) -> list[Workload]:
        return [one for one in self.workloads(ns, with_budgets=with_budgets) if selector.matches(one.pod.labels)]

    def upcoming_behind(self, selector: LabelSelector) -> list[Workload]:
        """Return the workloads with such pods that earlier steps will create."""
        workloads = Application(self.run.preview.upcoming).workloads
        return [one for one in workloads if not one.is_a_single_pod and selector.matches(one.pod.labels)]

    def budgets(self, ns: str) -> list[Json]:
        return self.existing_and_upcoming(Query(kube.BUDGETS, ns))

    def history(self, ns: str) -> History:
        """Return what the namespace's pods went through. It is empty unless the run observes that namespace."""
        observer = self.run.observers.find(ReadinessObserver, ns)
        return observer.history if observer else History()

    def waited(self) -> float:
        """Return how much of a probe's limit has gone by before it was called."""
        return max(time.time() - self.run.clock.counts_from(), 0)

    def readiness(self, ns: str) -> ReadinessObserver:
        """Return the observer of that namespace's Ready pods.

        Without our control, the first probe that asks starts it.
        """
        return self.run.observers.find_or_start(
            ReadinessObserver, ns, lambda: ReadinessObserver(self.api, ns, self.run.without_replacements)
        )

    def ready_nodes(self, selector: LabelSelector) -> list[Json]:
        nodes = [
            node
            for node in node_query(selector).list(self.api)
            if objects.is_true(node, "Ready") and objects.labels_of(node).get("kubernetes.io/os") != "windows"
        ]
        if not nodes:
            raise Missing(
                f"No Ready Linux node matches node_selector={str(selector)!r}. Compare it with `kubectl get nodes "
                "--show-labels`."
            )
        if len(nodes) > MAX_NODES:
            raise Refused(
                f"node_selector={str(selector)!r} selects {len(nodes)} nodes, and one action may affect at most "
                f"{MAX_NODES}. Use a narrower selector."
            )
        return nodes

    @cached_property
    def standing_namespace(self) -> str | None:
        if chosen := self.settings.proxy_namespace:
            return objects.name_of(self.namespace(chosen))
        if self.api.find(kube.NAMESPACES.at(name=objects.MANAGER)):
            return objects.MANAGER
        if self.settings.proxy_pull_secret:
            raise Refused(
                "The setting chaoskube_proxy_pull_secret names a Secret, but not its namespace. Set "
                "chaoskube_proxy_namespace to the namespace that holds the Secret."
            )
        return None

    @cached_property
    def proxy_image(self) -> Image:
        return choose_image(self.api, self.settings)

    def new_location(self) -> ProxyLocation:
        name, standing = self.run.new_name(), self.standing_namespace
        return ProxyLocation(name, standing or name, temporary=not standing, image=self.proxy_image)


def _check_identity(cluster: Cluster, settings: Settings) -> None:
    if settings.expect_context and settings.expect_context != cluster.context:
        raise Refused(
            f"The experiment expects the context {settings.expect_context}, and this is {cluster}, so it was not run. "
            "Switch to that kubeconfig context, or change the setting chaoskube_expect_context."
        )
    expected = settings.expect_cluster
    if expected and expected.rstrip("/") not in (cluster.name, cluster.address.rstrip("/")):
        uid = cluster.get(kube.NAMESPACES.at(name="kube-system"))["metadata"]["uid"]
        if expected != uid:
            raise Refused(
                f"The experiment expects the cluster {expected}, and this is {cluster}, with the uid {uid}, so it was "
                "not run. Switch to that cluster, or change the setting chaoskube_expect_cluster."
            )
