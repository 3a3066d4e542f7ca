"""A workload with all else that decides how it fares. All of it is pure."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_faults._kube import Json, limits, objects
from chaoskube_faults._kube.workloads import template_of, wanted_replicas

ROLLING = ("Deployment", "StatefulSet", "DaemonSet")
JOBS = ("Job", "CronJob")
USUAL_NODES = 2
_DATA_STORES = re.compile(
    r"(^|/)(postgres(ql)?|mysql|mariadb|mongo(db)?|redis|valkey|rabbitmq|etcd|elasticsearch|opensearch|minio)([:@]|$)"
)


def namespace_of(item: Json) -> str:
    return str(item["metadata"].get("namespace") or "default")


@dataclass(frozen=True, kw_only=True)
class Subject:
    written: Json
    budgets: list[Json] = field(default_factory=list)
    neighbours: list[Json] = field(default_factory=list)  # the other workloads under those budgets
    services: list[Json] = field(default_factory=list)
    shared_services: list[Json] = field(default_factory=list)  # they select other workloads too
    autoscaler: Json | None = None
    claims: list[Json] = field(default_factory=list)  # that its pods name
    namespace_labels: dict[str, str] = field(default_factory=dict)
    # Of the whole cluster.
    webhooks: list[Json] = field(default_factory=list)  # configurations
    classes: list[Json] = field(default_factory=list)
    policies: list[Json] = field(default_factory=list)
    nodes: int = USUAL_NODES

    @cached_property
    def workload(self) -> Json:
        """At its smallest: an autoscaler may take it down to its minimum."""
        if self.kind == "DaemonSet" and not self.written.get("status"):
            return self.written | {"status": {"observedGeneration": 1, "desiredNumberScheduled": self.nodes}}
        return at_its_smallest(self.written, self.autoscaler)

    @property
    def ns(self) -> str:
        return namespace_of(self.written)

    @property
    def kind(self) -> str:
        return str(self.written["kind"])

    @property
    def name(self) -> str:
        return objects.name_of(self.written)

    @property
    def title(self) -> str:
        return objects.title_of(self.written)

    @property
    def key(self) -> str:
        return f"{self.ns}/{self.title}"

    @property
    def is_job(self) -> bool:
        return self.kind in JOBS

    @property
    def template_path(self) -> list[str]:
        return ["spec", "jobTemplate", "spec", "template"] if self.kind == "CronJob" else ["spec", "template"]

    @property
    def pod_field(self) -> str:
        return ".".join([*self.template_path, "spec"])

    @property
    def pod_spec(self) -> Json:
        spec: Json = template_of(self.written)["spec"]
        return spec

    @property
    def labels(self) -> dict[str, str]:
        return objects.labels_of(template_of(self.written))

    @property
    def replicas(self) -> int:
        return wanted_replicas(self.workload)

    @cached_property
    def demand(self) -> int:
        """What its budgets demand of it."""
        return limits.budget_floor(self.workload, self.budgets, self.neighbours)

    @property
    def floor(self) -> int:
        return max(self.demand, 1)

    @property
    def may_be_evicted(self) -> bool:
        return not self.demand >= self.replicas > 0

    @property
    def can_roll(self) -> bool:
        if self.kind not in ROLLING or limits.strategy_of(self.written) == "OnDelete":
            return False
        partition = limits.rolling_update_of(self.written).get("partition", 0)
        return not self.written["spec"].get("paused") and (not partition or partition < self.replicas)

    @property
    def claim_names(self) -> list[str]:
        """Of the claims that all its pods share."""
        volumes = self.pod_spec.get("volumes", ())
        own = {objects.name_of(template) for template in self.written["spec"].get("volumeClaimTemplates", ())}
        named = (found for found in volumes if "persistentVolumeClaim" in found and found.get("name") not in own)
        return [volume["persistentVolumeClaim"]["claimName"] for volume in named]

    @property
    def single_node_claims(self) -> list[str]:
        """A claim that is made elsewhere is taken for the usual ReadWriteOnce."""
        modes = {objects.name_of(claim): claim["spec"].get("accessModes", ()) for claim in self.claims}
        return [name for name in self.claim_names if not {"ReadWriteMany", "ReadOnlyMany"} & set(modes.get(name, ()))]

    @property
    def claim_specs(self) -> list[Json]:
        volumes = self.pod_spec.get("volumes", ())
        templates = [volume["ephemeral"]["volumeClaimTemplate"] for volume in volumes if "ephemeral" in volume]
        own = [*self.written["spec"].get("volumeClaimTemplates", ()), *templates, *self.claims]
        return [claim.get("spec", {}) for claim in own]

    @property
    def has_volumes(self) -> bool:
        return bool(self.claim_specs or self.claim_names)

    @property
    def keeps_data(self) -> bool:
        """A second replica would then be a second copy, which no manifest can keep in step."""
        is_a_store = _DATA_STORES.search(self.pod_spec["containers"][0]["image"])
        return bool(is_a_store or self.has_a_volume_for_one_node)

    @property
    def has_a_volume_for_one_node(self) -> bool:
        return bool(self.single_node_claims or self.written["spec"].get("volumeClaimTemplates"))


def at_its_smallest(workload: Json, autoscaler: Json | None) -> Json:
    if not autoscaler or workload["spec"].get("replicas") == 0:  # which turns the autoscaler off
        return workload
    return workload | {"spec": workload["spec"] | {"replicas": max(autoscaler["spec"].get("minReplicas", 1), 1)}}


def subjects_of(
    items: Iterable[Json], nodes: int = USUAL_NODES, kinds: Iterable[str] = (*ROLLING, *JOBS)
) -> list[Subject]:
    """`items` have the kinds that Kubernetes itself serves, and no custom resources."""
    by_kind: dict[str, list[Json]] = defaultdict(list)
    for item in items:
        by_kind[item["kind"]].append(item)
    workloads = [item for kind in kinds for item in by_kind[kind]]
    autoscalers = {_target_of(item): item for item in by_kind["HorizontalPodAutoscaler"]}
    claims = {(namespace_of(item), objects.name_of(item)): item for item in by_kind["PersistentVolumeClaim"]}
    labels = {objects.name_of(item): objects.labels_of(item) for item in by_kind["Namespace"]}
    index = _Index([item for item in workloads if item["kind"] not in JOBS])
    budgets, services = index.matches(by_kind["PodDisruptionBudget"]), index.matches(by_kind["Service"])
    whole: Json = {
        "webhooks": by_kind["MutatingWebhookConfiguration"] + by_kind["ValidatingWebhookConfiguration"],
        "classes": by_kind["StorageClass"],
        "policies": by_kind["ValidatingAdmissionPolicy"],
        "nodes": nodes,
    }

    def scaler_of(workload: Json) -> Json | None:
        return autoscalers.get((namespace_of(workload), workload["kind"], objects.name_of(workload)))

    def subject(workload: Json) -> Subject:
        ns, volumes = namespace_of(workload), template_of(workload)["spec"].get("volumes", ())
        named = (volume.get("persistentVolumeClaim", {}).get("claimName") for volume in volumes)
        others = {
            id(other): other for _, covered in budgets[id(workload)] for other in covered if other is not workload
        }
        return Subject(
            written=workload,
            budgets=[budget for budget, _ in budgets[id(workload)]],
            neighbours=[at_its_smallest(other, scaler_of(other)) for other in others.values()],
            services=[service for service, selected in services[id(workload)] if len(selected) == 1],
            shared_services=[service for service, selected in services[id(workload)] if len(selected) > 1],
            autoscaler=scaler_of(workload),
            claims=[claims[ns, name] for name in named if (ns, name) in claims],
            namespace_labels=labels.get(ns, {}) | {"kubernetes.io/metadata.name": ns},
            **whole,
        )

    return sorted(map(subject, workloads), key=lambda found: found.key)


def _target_of(autoscaler: Json) -> tuple[str, str, str]:
    target = autoscaler["spec"]["scaleTargetRef"]
    return namespace_of(autoscaler), target["kind"], target["name"]


class _Index:
    """Finds what a selector picks without trying every workload, so that a large fleet takes linear time."""

    def __init__(self, workloads: list[Json]) -> None:
        self._having: dict[tuple[str, ...], list[Json]] = defaultdict(list)
        for workload in workloads:
            for label in [(), *objects.labels_of(template_of(workload)).items()]:
                self._having[namespace_of(workload), *label].append(workload)

    def matches(self, selecting: list[Json]) -> dict[int, list[tuple[Json, list[Json]]]]:
        """By a workload's identity: each of `selecting` that picks it, with all that this one picks."""
        found = defaultdict(list)
        for item in selecting:
            picked = list(self._picked_by(item))
            for workload in picked:
                found[id(workload)].append((item, picked))
        return found

    def _picked_by(self, item: Json) -> Iterator[Json]:
        written = item.get("spec", {}).get("selector")
        if written is None or (item["kind"] == "Service" and not written):
            return
        selector = LabelSelector.from_api({"matchLabels": written} if item["kind"] == "Service" else written)
        ns, equal = namespace_of(item), [term for term in selector.terms if term.operator == "In"]
        lists = [self._having[ns, term.key, *term.values] for term in equal if len(term.values) == 1]
        for workload in min(lists, key=len, default=self._having[(ns,)]):
            if selector.matches(objects.labels_of(template_of(workload))):
                yield workload
