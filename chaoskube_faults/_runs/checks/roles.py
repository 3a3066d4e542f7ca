"""Works out the least permissions for fault families or for experiments, as RBAC objects."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product

from chaoskube_faults._families import CAPABILITIES, FAMILIES
from chaoskube_faults._faults.activities.activity import definition_of
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.activities.manifests import load_manifests
from chaoskube_faults._faults.proxy_pods.proxy_objects import TO_OUTLAST_DRAINS, TO_RUN_PROXIES
from chaoskube_faults._faults.records.late_cleanup import TO_CLEAN_UP_LATE
from chaoskube_faults._inputs import Refused
from chaoskube_faults._kube import ApiError, Json, kube, log
from chaoskube_faults._kube.discovery import Served, find_kind
from chaoskube_faults._kube.kinds import known_kind, usual_resource
from chaoskube_faults._kube.permissions import Need, Needs, as_rules, needs
from chaoskube_faults._kube.workloads import CUSTOM_CONTROLLERS
from chaoskube_faults._runs.experiment import Experiment
from chaoskube_faults._runs.experiment_files import shipped_experiments
from chaoskube_faults._runs.observers.timeline import TO_GATHER_EVIDENCE
from chaoskube_faults._runs.steps import ExperimentStep

# The activities of chaostoolkit-kubernetes that the shipped experiments use, and their close kin.
_FOREIGN = {
    "terminate_pods": needs("target", "list delete", kube.PODS),
    "rollout_deployment": needs("target", "patch", kube.DEPLOYMENTS),
    "scale_deployment": needs("target", "patch", kube.DEPLOYMENTS),
    "scale_statefulset": needs("target", "patch", kube.STATEFUL_SETS),
}


def needs_of_families(families: Sequence[str]) -> Needs:
    """Return what the families' activities, the steady-state probes and their own shipped experiments need.

    With none named it takes every family, without the faults that stand apart.
    """
    families = families or [name for name, found in CAPABILITIES.items() if not found.is_apart]
    common = [definition_of(function) for family in FAMILIES.values() for function in family.for_every_role]
    wanted = TO_GATHER_EVIDENCE.union(*(found.needs for found in common if found))
    wanted = wanted.union(*(CAPABILITIES[name].needs for name in families))
    for experiment in map(Experiment.read, shipped_experiments().values()):
        if CAPABILITIES.keys() & set(experiment.content["tags"]) <= set(families):
            wanted |= needs_of_experiment(experiment)
    return wanted


def needs_of_experiment(experiment: Experiment) -> Needs:
    wanted = TO_GATHER_EVIDENCE
    for step in experiment.steps():
        func = step.activity.get("provider", {}).get("func", "")
        wanted |= step.definition.needs if step.definition else _FOREIGN.get(func, frozenset())
        if step.definition and "manifests" in step.arguments:
            manifests = load_manifests(
                step.arguments["manifests"], [experiment.path.parent], experiment.configuration()
            )
            for item in manifests:
                served = known_kind(item, manifests) or _custom_kind(item, experiment, step)
                wanted |= needs("target" if served.namespaced else "cluster", "get create", served.resource)
                wanted |= _granted_by(item)
    return wanted


def _granted_by(manifest: Json) -> Needs:
    """Return what a Role grants, since only someone who has those rights may create it."""
    return frozenset(
        Need("target", group, resource, verb, name)
        for rule in (manifest.get("rules") or () if manifest["kind"] == kube.ROLES.kind else ())
        for group, resource, verb in product(*(rule.get(key) or () for key in ("apiGroups", "resources", "verbs")))
        for name in rule.get("resourceNames") or [""]
    )


def _custom_kind(manifest: Json, experiment: Experiment, step: ExperimentStep) -> Served:
    with suppress(Refused, ApiError):
        return find_kind(Context(experiment.configuration(), step.secrets).api, manifest)
    resource = usual_resource(manifest)
    log.warning(
        "The kind %s is defined neither in the cluster nor by a CustomResourceDefinition among the manifests, so its "
        "resource name was guessed as `%s`. Check that name in the printed Role, and move the rule to the "
        "ClusterRole if the kind is cluster-scoped.",
        resource.kind,
        resource.plural,
    )
    return Served(resource, namespaced=True)


def role_objects(wanted: Needs, name: str, namespaces: Sequence[str], proxy_namespace: str) -> Iterator[Json]:
    """Build a service account with these needs. With no `namespaces`, it may target any."""
    if wanted >= TO_RUN_PROXIES:
        wanted |= TO_OUTLAST_DRAINS | TO_CLEAN_UP_LATE
    for verb in ("list", "watch", "patch"):  # a run does without, but then knows only the pods of such a workload
        if needs("target", verb, kube.DEPLOYMENTS) <= wanted:
            wanted |= needs("target", verb, *CUSTOM_CONTROLLERS)
    for webhooks in (kube.MUTATING, kube.VALIDATING):
        if needs("cluster", "create", webhooks) <= wanted:  # a run does without, but then misses their deletion
            wanted |= needs("cluster", "list watch", webhooks)
    on_nodes = Need("proxy", "", "pods", "create") in wanted
    labels = {"pod-security.kubernetes.io/enforce": "privileged" if on_nodes else "restricted"}
    yield {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": proxy_namespace, "labels": labels}}
    yield {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": proxy_namespace}}
    places: dict[str, Sequence[str | None]] = {
        "cluster": [None],
        "proxy": [proxy_namespace],
        "target": namespaces or [None],
    }
    placed: dict[str | None, list[Need]] = defaultdict(list)
    for need in sorted(wanted):
        for ns in places[need.scope]:
            placed[ns].append(need)
    for ns, found in placed.items():
        kind, metadata = ("Role", {"name": name, "namespace": ns}) if ns else ("ClusterRole", {"name": name})
        yield {"apiVersion": kube.ROLES.api_version, "kind": kind, "metadata": metadata, "rules": as_rules(found)}
        yield {
            "apiVersion": kube.ROLES.api_version,
            "kind": f"{kind}Binding",
            "metadata": dict(metadata),
            "roleRef": {"apiGroup": kube.ROLES.group, "kind": kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": proxy_namespace}],
        }
