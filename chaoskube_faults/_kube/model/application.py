"""A set of objects that are deployed together, and the links between them."""

import copy
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Self, cast

from chaoskube_faults._inputs.selectors import LabelSelector, Term
from chaoskube_shared import kube, objects
from chaoskube_shared.kube import Json

from . import kinds
from .autoscalers import AUTOSCALERS, Autoscaler
from .base import Identity, KubeObject, Version, identity_of
from .budgets import Budget
from .calls import Calls
from .claims import Claim
from .entrances import is_entrance, services_behind
from .neighbours import Neighbours
from .nodes import Node
from .quotas import Quota, Usage
from .services import Service
from .webhooks import MutatingConfiguration, ValidatingConfiguration, Webhook, WebhookConfiguration
from .workload import KINDS, Workload, kind_of

kinds.load()

_CONFIGURATIONS: tuple[type[WebhookConfiguration], ...] = (MutatingConfiguration, ValidatingConfiguration)
IN_A_NAMESPACE = (Budget.resource, Service.resource, Claim.resource, *(kind.resource for kind in AUTOSCALERS))
ACROSS_THE_CLUSTER = (kube.NAMESPACES, kube.STORAGE_CLASSES, kube.MUTATING, kube.VALIDATING)
FOR_PLACEMENT = (Node.resource, Quota.resource)
_RESOURCES = {
    resource.kind: resource
    for resource in (
        *(kind.resource for kind in KINDS.values()),
        *IN_A_NAMESPACE,
        *ACROSS_THE_CLUSTER,
        *FOR_PLACEMENT,
        kube.POLICIES,
    )
}


def is_modelled(item: Json) -> bool:
    """Tell whether an `Application` reads this object."""
    resource = _RESOURCES.get(item["kind"])
    return bool(resource and item.get("apiVersion", resource.api_version).rpartition("/")[0] == resource.group)


def tells_of_callers(item: Json) -> bool:
    """Tell whether an `Application` searches this object for the names of Services."""
    return is_entrance(item) or item["kind"] == kube.CONFIG_MAPS.kind


class Application:
    def __init__(
        self,
        items: Iterable[Json],
        *,
        node_count: int = 1,
        kubernetes: Version = (1, 34),
        is_from_a_cluster: bool = False,
        with_zones: bool = False,
    ) -> None:
        """Objects of other kinds are left out. `node_count` is for DaemonSets, where the nodes are not among them."""
        self.node_count = node_count
        self.kubernetes = kubernetes
        self.is_from_a_cluster = is_from_a_cluster
        self.with_zones = with_zones  # its workloads are meant to outlast the loss of one
        items = list(items)
        self._config_maps = {identity_of(item): item for item in items if item["kind"] == kube.CONFIG_MAPS.kind}
        self._entrances = list(filter(is_entrance, items))
        self._items: Mapping[Identity, Json] = {identity_of(item): item for item in items if is_modelled(item)}
        self._changed: dict[Identity, Json] = {}
        self._workloads: dict[Identity, Workload] = {}
        self._links = _Links(self)

    def with_objects(self, items: Iterable[Json]) -> Self:
        """Return a copy with these objects added or replaced, at a cost that does not grow with the application.

        They may not add a workload, or change its pods' labels or an autoscaler's target.
        """
        changed = copy.copy(self)
        for cached in ("webhooks", "_newly_selecting", "_used"):
            vars(changed).pop(cached, None)
        changed._changed = self._changed | {identity_of(item): item for item in items}
        changed._items = ChainMap(changed._changed, self._links.items)
        changed._workloads = {}
        return changed

    def item(self, identity: Identity) -> Json | None:
        return self._changed.get(identity) or self._links.items.get(identity)

    def config_map(self, ns: str, name: str) -> Json | None:
        return self._config_maps.get(Identity(ns, kube.CONFIG_MAPS.kind, name))

    def items_of(self, resource: kube.Resource) -> list[Json]:
        added = (identity for identity in self._changed if identity.kind == resource.kind)
        return [self._items[identity] for identity in dict.fromkeys([*self._links.by_kind[resource.kind], *added])]

    def every[T: KubeObject](self, kind: type[T]) -> list[T]:
        return list(map(kind, self.items_of(kind.resource)))

    @property
    def workloads(self) -> list[Workload]:
        """Every workload that no other one manages, as a Deployment does its ReplicaSets."""
        return [self._workload(identity) for identity in self._links.workloads]

    @property
    def controllers(self) -> list[Workload]:
        """Every workload, with those that another one manages."""
        return [self._workload(identity) for identity in self._items if identity.kind in KINDS]

    def workload(self, identity: Identity) -> Workload | None:
        return self._workload(identity) if identity.kind in KINDS and self.item(identity) else None

    @cached_property
    def webhooks(self) -> list[Webhook]:
        """Every admission webhook, in the order of their calls."""
        if self._changed and not any(at.kind in (kube.MUTATING.kind, kube.VALIDATING.kind) for at in self._changed):
            return self._links.original.webhooks
        configurations = sorted((found for kind in _CONFIGURATIONS for found in self.every(kind)), key=repr)
        return [webhook for configuration in configurations for webhook in configuration.webhooks]

    @property
    def autoscalers(self) -> list[Autoscaler]:
        return [found for kind in AUTOSCALERS for found in self.every(kind)]

    def selected_by(self, ns: str, selector: LabelSelector | None) -> list[Workload]:
        return list(map(self._workload, self._links.selected_by(ns, selector)))

    def selecting[T: (Budget, Service)](self, workload: Workload, kind: type[T]) -> list[T]:
        candidates = dict.fromkeys(
            [*self._links.selecting[workload.identity], *self._newly_selecting[workload.identity]]
        )
        found = (self._view(kind, at) for at in candidates if at.kind == kind.resource.kind)
        return [
            one
            for one in found
            if (selector := one.selector) is not None and any(map(selector.matches, workload.labels_of_pods))
        ]

    @cached_property
    def _newly_selecting(self) -> dict[Identity, list[Identity]]:
        changed = (kind(item) for item in self._changed.values() for kind in (Budget, Service) if kind.describes(item))
        return self._links.index_of(changed)

    def autoscaler_of(self, workload: Workload) -> Autoscaler | None:
        found = self._links.autoscalers.get(workload.identity)
        return type(found)(self._items[found.identity]) if found else None

    def workloads_shaped_by(self, identity: Identity) -> list[Workload]:
        """Return the workloads whose replicas or pod template come from this object."""
        return list(map(self._workload, self._links.shaped_by[identity]))

    def needs_of(self, workload: Workload) -> list[Service]:
        return [self._view(Service, at) for at in self._links.calls.needs.get(workload.identity, ())]

    def callers_of(self, service: Service) -> list[Workload]:
        return list(map(self._workload, self._links.calls.callers.get(service.identity, ())))

    def entrance_to(self, service: Service) -> str | None:
        """Return the title of an Ingress, a route, an API extension or a webhook that sends it requests."""
        return self._links.entrances.get(service.identity)

    def services_named_in(self, text: str, ns: str) -> list[Identity]:
        return list(self._links.calls.named_in(text, ns))

    def is_taken_over(self, workload: Workload) -> bool:
        return workload.identity in self._links.taken_over

    @property
    def neighbours(self) -> Neighbours:
        return self._links.neighbours

    def used_of(self, quota: Quota) -> Usage:
        if quota.identity not in self._used:
            shaped = (self._links.shaped_by[at] for at in self._changed if at.namespace == quota.ns)
            changed = map(self._workload, set[Identity]().union(*shaped))
            self._used[quota.identity] = self.neighbours.used_of(quota, changed)
        return self._used[quota.identity]

    @cached_property
    def _used(self) -> dict[Identity, Usage]:
        return {}

    def _view[T: (Budget, Service)](self, kind: type[T], identity: Identity) -> T:
        return kind(self._changed[identity]) if identity in self._changed else self._links.view(kind, identity)

    def _workload(self, identity: Identity) -> Workload:
        if identity not in self._workloads:
            self._workloads[identity] = KINDS[identity.kind](self._items[identity], self)
        return self._workloads[identity]


class _Links:
    """Indexes an application when first asked, so that a large one takes linear time. Its copies share the indexes."""

    def __init__(self, application: Application) -> None:
        self.original = application
        self.items = dict(application._items)
        self._selected: dict[tuple[str, tuple[Term, ...]], list[Identity]] = {}
        self._views: dict[Identity, Budget | Service] = {}

    @cached_property
    def by_kind(self) -> dict[str, list[Identity]]:
        found = defaultdict(list)
        for identity in self.items:
            found[identity.kind].append(identity)
        return found

    @cached_property
    def workloads(self) -> list[Identity]:
        def is_managed(identity: Identity) -> bool:
            return (objects.controller_of(self.items[identity]) or {}).get("kind") in KINDS

        return sorted(identity for identity in self.items if identity.kind in KINDS and not is_managed(identity))

    @cached_property
    def shaped_by(self) -> dict[Identity, list[Identity]]:
        found = defaultdict(list)
        for workload in self.original.workloads:
            for source in filter(None, {workload, workload.template_source, workload.autoscaler}):
                found[source.identity].append(workload.identity)
        return found

    @cached_property
    def neighbours(self) -> Neighbours:
        application = self.original
        return Neighbours(application.workloads, application.every(Node), application.every(Quota))

    @cached_property
    def calls(self) -> Calls:
        application = self.original
        return Calls(application.workloads, self._every(Service), application._config_maps)

    @cached_property
    def entrances(self) -> dict[Identity | None, str]:
        application = self.original
        routed = {at: KubeObject(item).title for item in application._entrances for at in services_behind(item)}
        return {webhook.service: webhook.configuration.title for webhook in application.webhooks} | routed

    @cached_property
    def taken_over(self) -> set[Identity | None]:
        return {workload.takes_over for workload in self.original.workloads}

    @cached_property
    def autoscalers(self) -> dict[Identity, Autoscaler]:
        return {found.target: found for found in self.original.autoscalers}

    @cached_property
    def selecting(self) -> dict[Identity, list[Identity]]:
        """The budgets and Services that select each workload."""
        return self.index_of([*self._every(Budget), *self._every(Service)])

    def _every[T: (Budget, Service)](self, kind: type[T]) -> list[T]:
        return [self.view(kind, identity) for identity in self.by_kind[kind.resource.kind]]

    def view[T: (Budget, Service)](self, kind: type[T], identity: Identity) -> T:
        """Return the one view of an object as it was at first, which keeps what it has worked out."""
        if identity not in self._views:
            self._views[identity] = kind(self.items[identity])
        return cast(T, self._views[identity])

    def index_of(self, selecting: Iterable[Budget | Service]) -> dict[Identity, list[Identity]]:
        found = defaultdict(list)
        for one in selecting:
            for identity in self.selected_by(one.ns, one.selector):
                found[identity].append(one.identity)
        return found

    def selected_by(self, ns: str, selector: LabelSelector | None) -> list[Identity]:
        if selector is None:
            return []
        if (key := (ns, selector.terms)) not in self._selected:
            equal = [term for term in selector.terms if term.is_equality]
            having = [self._by_label[ns, term.key, *term.values] for term in equal]
            candidates = min(having, key=len, default=self._by_label[(ns,)])
            self._selected[key] = [one.identity for one in candidates if any(map(selector.matches, one.labels_of_pods))]
        return self._selected[key]

    @cached_property
    def _by_label(self) -> dict[tuple[str, ...], list[Workload]]:
        found = defaultdict(list)
        for workload in self.original.workloads:
            for label in [(), *{label for labels in workload.labels_of_pods for label in labels.items()}]:
                found[workload.ns, *label].append(workload)
        return found


def workload_of(item: Json) -> Workload | None:
    """Return a view of one object by itself, or None if it is no workload."""
    return Application([item]).workload(identity_of(item)) if kind_of(item) else None
