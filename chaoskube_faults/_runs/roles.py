"""The least permissions for fault families or for experiments, as RBAC objects."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from chaoskube_faults import _ACTIVITY_MODULES
from chaoskube_faults._cluster import Json, Resource, kube
from chaoskube_faults._cluster.permissions import Need, Needs, as_rules, needs
from chaoskube_faults._lifecycle.scene import load_manifests

from .evidence import TO_GATHER_EVIDENCE
from .experiment import Experiment, shipped_experiments
from .steps import activities_of

FAMILIES = ("registry", "webhook", "storage", "termination")
# The activities of chaostoolkit-kubernetes that the shipped experiments use, and their close kin.
_FOREIGN = {
    "terminate_pods": needs("target", "list delete", kube.PODS),
    "rollout_deployment": needs("target", "patch", kube.DEPLOYMENTS),
    "scale_deployment": needs("target", "patch", kube.DEPLOYMENTS),
    "scale_statefulset": needs("target", "patch", kube.STATEFUL_SETS),
}


def needs_of_activities(family: str) -> Needs:
    modules = [module for module in _ACTIVITY_MODULES if module.partition(".")[0] == family]
    return frozenset(
        need for module in modules for activity in activities_of(module).values() for need in activity.needs
    )


def needs_of_families(families: Sequence[str]) -> Needs:
    """Their activities, the steady-state probes, and the shipped experiments that use no other family."""
    wanted = TO_GATHER_EVIDENCE.union(*map(needs_of_activities, (*families, "workload", "node")))
    for experiment in map(Experiment.read, shipped_experiments().values()):
        if set(FAMILIES) & set(experiment.content["tags"]) <= set(families):
            wanted |= needs_of_experiment(experiment)
    return wanted


def needs_of_experiment(experiment: Experiment) -> Needs:
    wanted = TO_GATHER_EVIDENCE
    for step in experiment.steps():
        func = step.activity.get("provider", {}).get("func", "")
        wanted |= step.definition.needs if step.definition else _FOREIGN.get(func, frozenset())
        if step.definition and "manifests" in step.arguments:
            for item in load_manifests(
                step.arguments["manifests"], [experiment.path.parent], experiment.configuration()
            ):
                wanted |= _to_create(item)
    return wanted


def _to_create(manifest: Json) -> Needs:
    """Without a cluster to ask, the plural and the scope follow Kubernetes's conventions."""
    kind = manifest["kind"]
    plural = re.sub(
        r"(?<![aeiou])ys$", "ies", kind.lower() + ("es" if kind.endswith("ss") else "" if kind.endswith("s") else "s")
    )
    everywhere = re.search(r"^(Cluster|Validating|Mutating|Custom)|^(Namespace|PersistentVolume)$|Class$", kind)
    return needs("cluster" if everywhere else "target", "get create", Resource(manifest["apiVersion"], plural))


def role_objects(wanted: Needs, name: str, namespaces: Sequence[str], proxy_namespace: str) -> Iterator[Json]:
    """A service account with these needs. With no `namespaces`, it may target any."""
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
