"""A workload: an object that runs pods. The adapters in `kinds` fill in what differs between its kinds."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import ClassVar, Protocol

from chaoskube_faults._inputs import Missing, Refused
from chaoskube_faults._inputs.images import Image
from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_shared import kube, objects
from chaoskube_shared.kube import Json

from . import programs
from .admission import ApiRequest
from .autoscalers import Autoscaler
from .base import Identity, KubeObject, Version, is_test_hook
from .budgets import Budget
from .claims import Claim
from .facts import Facts, read_facts
from .features import FeatureGate
from .lameduck import lameduck_of
from .nodes import Node, Nodes
from .placement import Placement, PodTerm
from .pods import Pod
from .quotas import Quota, Usage
from .routes import Route, is_only_watched, main_container, routes_to
from .services import Service
from .updates import Strategy, Update
from .webhooks import Webhook

KINDS: dict[str, type["Workload"]] = {}
# Merged into a quoted percentage, kustomize would quote a number too, and Kubernetes refuses that.
REPLACING = {"$patch": "replace"}
THIS_REVISION = "this-revision"  # stands for a hash or a uid, which only a cluster knows
_SCHEDULE_AND_PULL_SECONDS = 30
_DEFAULT_PROGRESS_DEADLINE = 600
_SMALLEST_CLUSTER = 3


class Surroundings(Hashable, Protocol):
    """What a workload asks of the `Application` that it is part of."""

    node_count: int
    kubernetes: Version
    is_from_a_cluster: bool
    with_zones: bool

    @property
    def webhooks(self) -> list[Webhook]: ...
    def item(self, identity: Identity) -> Json | None: ...
    def config_map(self, ns: str, name: str) -> Json | None: ...
    def items_of(self, resource: kube.Resource) -> list[Json]: ...
    def workload(self, identity: Identity) -> "Workload | None": ...
    def selected_by(self, ns: str, selector: LabelSelector | None) -> list["Workload"]: ...
    def selecting[T: (Budget, Service)](self, workload: "Workload", kind: type[T]) -> list[T]: ...
    def autoscaler_of(self, workload: "Workload") -> Autoscaler | None: ...
    def is_taken_over(self, workload: "Workload") -> bool: ...
    def needs_of(self, workload: "Workload") -> list[Service]: ...
    def callers_of(self, service: Service) -> list["Workload"]: ...
    def entrance_to(self, service: Service) -> str | None: ...
    def services_named_in(self, text: str, ns: str) -> list[Identity]: ...
    def used_of(self, quota: Quota) -> Usage: ...
    @property
    def neighbours(self) -> "Competition": ...


class Competition(Protocol):
    """What a workload's rules ask of `Neighbours`."""

    nodes: list[Node]

    def nodes_for(self, workload: "Workload", *, any_labels: bool = False, any_taints: bool = False) -> Nodes: ...
    def picked_by(self, term: PodTerm, owner: "Workload") -> list[Identity]: ...
    def rivals_of(self, workload: Identity) -> dict[str, set[Identity]]: ...
    def mounting(self, claim: Identity) -> list[Identity]: ...
    def quotas_in(self, ns: str) -> list[Quota]: ...


class Workload(KubeObject):
    short_name: ClassVar[str | None] = None  # as kubectl takes it
    template_path: ClassVar[Sequence[str]] = ("spec", "template")
    revision_label: ClassVar[str | None] = None  # on its pods, if it makes them through ReplicaSets
    is_built_in: ClassVar[bool] = True
    is_controller: ClassVar[bool] = True  # it keeps a number of pods running, and replaces those that go
    has_a_scale: ClassVar[bool] = True  # the subresource from which a budget learns how many pods to expect
    has_a_label_selector: ClassVar[bool] = True  # spec.selector, with matchLabels and matchExpressions
    is_a_single_pod: ClassVar[bool] = False
    runs_on_every_node: ClassVar[bool] = False
    has_numbered_pods: ClassVar[bool] = False  # a pod is replaced under the same name, and so only once it has gone
    has_progress_deadline: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        KINDS[cls.resource.kind] = cls

    def __init__(self, raw: Json, application: Surroundings) -> None:
        super().__init__(raw)
        self.application = application

    # What an adapter may override.

    @property
    def is_job(self) -> bool:
        """Whether its pods end once their work is done."""
        return False

    @property
    def template_source(self) -> "Workload":
        """The workload that holds its pod template, to which a change of its pods must go."""
        return self

    @property
    def takes_over(self) -> Identity | None:
        """Another workload that it scales to zero and runs the pods of."""
        return None

    @property
    def written_selector(self) -> Json:
        """The selector of its pods, as a budget would write it."""
        return dict(self.spec["selector"])

    @cached_property
    def replicas(self) -> int:
        """How many pods it wants, at the least where an autoscaler decides."""
        if self.application.is_taken_over(self):
            return 0
        return self.autoscaler.minimum if self.autoscaler else int(self.spec.get("replicas", 1))

    @cached_property
    def update(self) -> Update:
        return Update(strategy=Strategy.ON_DELETE)

    @property
    def limits_field(self) -> str | None:
        """Where its maxUnavailable and maxSurge are, or None if it has no such choice."""
        return None

    def spec_for_update(self, limits: dict[str, int]) -> Json:
        """Return the patch of its spec that sets them."""
        _, strategy, rolling = (self.limits_field or "").split(".")
        return {strategy: {"type": Strategy.ROLLING.value, rolling: REPLACING | limits}}

    @property
    def claim_templates(self) -> list[Json]:
        """The claims that each of its pods gets and keeps."""
        return []

    def requests_of_its_controller(self) -> Iterator[ApiRequest]:
        """Yield what its controller must store on the way to a pod."""
        without_it = "it gets no new revision"
        if self.revision_label:
            for operation in ("CREATE", "UPDATE"):
                yield ApiRequest(operation, "apps", "replicasets", self.pod.labels, without_it)
        elif self.has_numbered_pods or self.runs_on_every_node:
            yield ApiRequest("CREATE", "apps", "controllerrevisions", self.pod.labels, without_it)

    @property
    def labels_added(self) -> list[dict[str, str]]:
        """The labels that its controller adds: one set for all its pods, or one for each where they differ."""
        return [{self.revision_label: THIS_REVISION} if self.revision_label else {}]

    @property
    def is_observed(self) -> bool:
        """Whether its controller has seen its latest change."""
        return bool(self.status.get("observedGeneration", 0) >= self.raw["metadata"]["generation"])

    @property
    def is_rolled_out(self) -> bool:
        return self.is_observed

    def for_a_sandbox(self) -> Json:
        """Return itself, or the nearest equal whose pods a sandbox's own controllers can replace."""
        return self.raw

    # What follows from its own fields.

    @cached_property
    def pod(self) -> Pod:
        path = list(self.template_source.template_path)
        return Pod(objects.field_at(self.template_source.raw, path) or {}, ".".join([*path, "spec"]))

    @property
    def is_stored(self) -> bool:
        """Whether it comes from an API server, and not from a manifest that is yet to be applied."""
        return self.application.is_from_a_cluster or bool(self.uid)

    def has_feature(self, gate: FeatureGate) -> bool:
        """Tell whether a feature gate is on by default in its release of Kubernetes."""
        return self.application.kubernetes >= gate.on_since

    @cached_property
    def quorum(self) -> int | None:
        """The majority of its pods, if their program is known to need one."""
        is_a_cluster = self.has_numbered_pods and self.replicas >= _SMALLEST_CLUSTER
        return self.replicas // 2 + 1 if is_a_cluster and programs.needs_a_quorum(main_container(self.pod)) else None

    @cached_property
    def pods_needed(self) -> int:
        """The Ready pods without which it cannot serve."""
        return self.facts.at_least or self.quorum or 1

    @cached_property
    def facts(self) -> Facts:
        """What is known of its program. Its own annotations count before those of the workload with its template."""
        # A run watches every workload of a namespace, and a neighbour's bad value must not end it.
        place = None if self.uid else self.key
        stated = read_facts(self.template_source.annotations | self.annotations, self.ns, place)
        if stated.serves_after_sigterm is not None:
            return stated
        lameduck = lameduck_of(self.pod, partial(self.application.config_map, self.ns))
        return stated if lameduck is None else replace(stated, serves_after_sigterm=lameduck)

    @property
    def other_image_of_its_facts(self) -> Image | None:
        """An image on which its facts were measured, and which it does not run."""
        own = set()
        for container in self.pod.all_containers if self.facts.measured_on else ():
            with suppress(ValueError):
                own.add(Image.parse(container.image))
        return next((image for image in self.facts.measured_on if image not in own), None)

    @cached_property
    def labels_of_pods(self) -> list[dict[str, str]]:
        return [added | self.pod.labels for added in self.labels_added]

    @property
    def pod_labels(self) -> dict[str, str]:
        """All the labels of its first pod."""
        return self.labels_of_pods[0]

    def pods_picked_by(self, budget: Budget) -> int:
        picked = list(map(budget.covers, self.labels_of_pods))
        return self.replicas if all(picked) else sum(picked)

    @cached_property
    def placement(self) -> Placement:
        return Placement(self.pod, self.ns, self.application.kubernetes)

    @cached_property
    def selector(self) -> LabelSelector:
        return LabelSelector.from_api(self.written_selector)

    @property
    def replicas_field(self) -> str:
        """The clause that says where its number of pods comes from."""
        if not self.autoscaler:
            return f"spec.replicas is {self.replicas}"
        return f"spec.{self.autoscaler.minimum_field} of {self.autoscaler.title} lets it run {self.replicas}"

    @cached_property
    def can_roll(self) -> bool:
        """Whether a change of its template replaces its pods."""
        return not self._why_it_cannot_roll()

    def why_it_cannot_restart(self) -> Refused | None:
        """Return what keeps an experiment from rolling it out to the end."""
        if self.can_roll and self.update.needs_promotion:
            return Refused(f"A rollout of {self.title} would wait until someone promotes it. Use evict_pods.")
        return self._why_it_cannot_roll()

    def _why_it_cannot_roll(self) -> Refused | None:
        if self.update.strategy is Strategy.ON_DELETE:
            return Refused(f"{self.title} replaces its pods only when they are deleted. Use evict_pods.")
        if self.spec.get("paused"):  # as `Missing`, because an earlier action may yet resume it
            resume = f"kubectl rollout resume {self.title}"
            return Missing(f"{self.title} is paused, so it would not roll out. Resume it: {resume}")
        if self.update.partition >= max(self.replicas, 1):
            return Refused(
                f"The partition of {self.title} keeps all its pods from rolling out. Lower it, or use evict_pods."
            )
        return None

    @property
    def lowest_in_rollout(self) -> int:
        """How few available pods its update strategy allows."""
        return max(self.replicas - self.update.unavailable, 0)

    @property
    def progress_deadline(self) -> int:
        """Its progressDeadlineSeconds, or that field's default for a kind that lacks it."""
        return int(self.spec.get("progressDeadlineSeconds", _DEFAULT_PROGRESS_DEADLINE))

    @property
    def start_seconds(self) -> int:
        """How long a new pod may take to count as available."""
        return _SCHEDULE_AND_PULL_SECONDS + self.pod.start_seconds + int(self.spec.get("minReadySeconds", 0))

    @property
    def step_seconds(self) -> int:
        """How long one pod's replacement may take."""
        return min(self.start_seconds + self.pod.grace_seconds, max(self.progress_deadline, self.start_seconds))

    # What follows from the objects around it.

    @cached_property
    def autoscaler(self) -> Autoscaler | None:
        found = self.application.autoscaler_of(self)
        return None if not found or found.leaves_alone(self.spec.get("replicas")) else found

    @cached_property
    def budgets(self) -> list[Budget]:
        return [] if self.is_job else self.application.selecting(self, Budget)

    @cached_property
    def services(self) -> list[Service]:
        """The Services that select all its pods, and so not one that is there for a single numbered pod."""
        found = [] if self.is_job else self.application.selecting(self, Service)
        return [one for one in found if (selector := one.selector) and all(map(selector.matches, self.labels_of_pods))]

    @cached_property
    def routes(self) -> list[Route]:
        """The ways by which its callers' requests reach its containers."""
        return routes_to(self.pod, self.services, self.spec.get("serviceName"), self.caller_of)

    @cached_property
    def needs(self) -> list[Service]:
        """The Services of its fact `needs`, or else those that its variables, arguments and ConfigMaps name."""
        return self.application.needs_of(self)

    @cached_property
    def callers(self) -> list["Workload"]:
        """The other workloads that need one of its Services."""
        found = (caller for service in self.services for caller in self.application.callers_of(service))
        return list(filter(_runs, dict.fromkeys(found)))

    def caller_of(self, service: Service) -> str | None:
        """Name something that sends requests to one of its Services, other than a scraper of metrics."""
        if entrance := self.application.entrance_to(service):
            return entrance
        if service.is_reached_from_outside:
            return "Something outside the cluster"
        callers = [one for one in self.application.callers_of(service) if _runs(one) and one.pod.containers]
        if callers and is_only_watched(service, self.pod):
            callers = [one for one in callers if not programs.is_scraper(main_container(one.pod))]
        return callers[0].title if callers else None

    def is_only_scraped_through(self, service: Service) -> bool:
        return is_only_watched(service, self.pod) and not self.caller_of(service)

    def behind(self, service: Service) -> list["Workload"]:
        """Return the workloads that answer a Service which it needs."""
        return [
            one for one in self.application.selected_by(service.ns, service.selector) if one.replicas and not one.is_job
        ]

    def others_under(self, selecting: Budget | Service) -> list["Workload"]:
        """Return the other workloads whose pods keep running, and that a budget or Service selects."""
        selected = self.application.selected_by(self.ns, selecting.selector)
        return [other for other in selected if other.identity != self.identity and other.replicas and not other.is_job]

    def pods_kept_by(self, budget: Budget) -> int:
        """Return how many of its pods a budget keeps. The pods of others under that budget may make up for its own."""
        others, own = self.others_under(budget), self.pods_picked_by(budget)
        beside = sum(other.pods_picked_by(budget) for other in others)
        expected = own + beside
        if budget.counts_replicas:  # a pod without a controller is then counted as healthy, but not as expected
            expected = sum(one.replicas for one in (self, *others) if one.is_controller)
        return min(max(budget.pods_kept_of(expected) - beside, 0), own)

    @cached_property
    def pods_kept_by_budgets(self) -> int:
        return max(map(self.pods_kept_by, self.budgets), default=0)

    @cached_property
    def floor(self) -> int:
        """The Ready pods that it must not go below: what its budgets demand, or its program needs."""
        return max(self.pods_kept_by_budgets, self.pods_needed)

    @property
    def blocking_budgets(self) -> list[Budget]:
        """The budgets that never let one of its pods go."""
        return [budget for budget in self.budgets if self.pods_kept_by(budget) >= self.pods_picked_by(budget) > 0]

    @cached_property
    def shared_claims(self) -> list[Claim]:
        """The claims that all its pods mount. One that is made elsewhere has an empty spec."""
        own = set(map(objects.name_of, self.claim_templates))
        mounted = (found for found in self.pod.volumes if found.get("name") not in own)
        names = (found["persistentVolumeClaim"]["claimName"] for found in mounted if "persistentVolumeClaim" in found)
        unknown = [{"kind": kube.CLAIMS.kind, "metadata": {"name": name, "namespace": self.ns}} for name in names]
        return [Claim(self.application.item(Claim(found).identity) or found) for found in unknown]

    @property
    def claim_specs(self) -> list[Json]:
        """The spec of each claim that one of its pods needs, as far as they are known."""
        templates = [*self.claim_templates, *self.pod.ephemeral_claim_templates]
        return [found.get("spec", {}) for found in templates] + [
            found.spec for found in self.shared_claims if found.spec
        ]

    @cached_property
    def namespace_labels(self) -> dict[str, str]:
        namespace = self.application.item(Identity("default", kube.NAMESPACES.kind, self.ns))
        return objects.labels_of(namespace or {}) | {"kubernetes.io/metadata.name": self.ns}

    @cached_property
    def webhooks_on_pods(self) -> list[Webhook]:
        """The webhooks that the API server calls for each new pod of it, in the order of their calls."""
        called = (webhook for webhook in self.application.webhooks if webhook.is_for_new_pods)
        return [webhook for webhook in called if webhook.selects(self.namespace_labels, self.pod.labels)]

    @cached_property
    def admissions(self) -> list[tuple[Webhook, ApiRequest]]:
        """Each webhook that is called for something that it needs in order to be deployed or to get a pod."""
        webhooks = [one for one in self.application.webhooks if one.namespace_selector.matches(self.namespace_labels)]
        requests = list(self._api_requests()) if webhooks else []
        return [
            (one, sent)
            for one in webhooks
            for sent in requests
            if one.is_called_for(sent.operation, sent.group, sent.resource) and one.object_selector.matches(sent.labels)
        ]

    def _api_requests(self) -> Iterator[ApiRequest]:
        labels = self.pod.labels
        yield ApiRequest("CREATE", "", "pods", labels, "no pod is created", is_for_each_pod=True)
        if not self.pod.spec.get("nodeName"):
            yield ApiRequest("CREATE", "", "pods/binding", {}, "no pod is given a node", is_for_each_pod=True)
        if not self.is_job:
            yield ApiRequest("UPDATE", "", "pods/status", labels, "no pod becomes Ready", is_for_each_pod=True)
        for claim in self.pod.ephemeral_claim_templates:
            own = objects.labels_of(claim)
            yield ApiRequest("CREATE", "", kube.CLAIMS.plural, own, "no pod gets its claim", is_for_each_pod=True)
        for claim in self.claim_templates:
            own = objects.labels_of(claim) | self.written_selector.get("matchLabels", {})
            yield ApiRequest("CREATE", "", kube.CLAIMS.plural, own, "an added pod gets no claim")
        for operation, without_it in (
            ("UPDATE", "it cannot be rolled out or back"),
            ("CREATE", "it cannot be deployed"),
        ):
            yield ApiRequest(operation, self.resource.group, self.resource.plural, self.labels, without_it)
        yield from self.requests_of_its_controller()
        if self.can_roll:
            yield ApiRequest("DELETE", "", "pods", labels, "a rollout cannot remove its old pods")

    def serves(self, webhook: Webhook) -> bool:
        return any(service.identity == webhook.service for service in self.services)


def with_their_callers(*workloads: Workload) -> list[Workload]:
    """Return them, the workloads that call them, and those that call these in turn."""
    found, seen = list(workloads), set(workloads)
    for workload in found:
        found += (new := [caller for caller in workload.callers if caller not in seen])
        seen.update(new)
    return found


def _runs(workload: Workload) -> bool:
    return bool(workload.replicas) and not is_test_hook(workload.annotations)


def kind_of(item: Json) -> type[Workload] | None:
    """Return the adapter for an object, or None if it is no workload that we know."""
    found = KINDS.get(item["kind"])
    return found if found and found.describes(item) else None


def kind_named(word: str) -> type[Workload] | None:
    """Return the adapter for a kind as kubectl takes it: `deploy`, `deployment` or `deployments.apps`."""
    word = word.lower().partition(".")[0]
    spellings = {kind: (name.lower(), kind.resource.plural, kind.short_name) for name, kind in KINDS.items()}
    return next((kind for kind, words in spellings.items() if word in words), None)
