"""What part of a cluster an experiment can disturb or depend on. Where in doubt, that is all of it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from chaoskube_faults._faults.activities.activity import Work
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.lifecycle.plan import Plan
from chaoskube_faults._faults.lifecycle.run import Run
from chaoskube_faults._inputs import Refused
from chaoskube_faults._kube import Api, ApiError, Json, Query, kube, objects
from chaoskube_faults._kube.permissions import needs
from chaoskube_faults._kube.workloads import CONTROLLERS
from chaoskube_faults._runs import CONTROL
from chaoskube_faults._runs.experiment import Experiment

from .preflight import Checked, check_steps

_TO_DO_REAL_WORK = needs("target", "create", kube.JOBS)
_MAY_NAME_A_SERVICE = (*CONTROLLERS, kube.PODS, kube.CONFIG_MAPS, kube.SERVICES)
_ON_A_CHOSEN_NODE = re.compile(r"'(nodeName|nodeSelector|nodeAffinity)'")


@dataclass(frozen=True)
class BlastRadius:
    namespaces: frozenset[str] | None = None  # None for the whole cluster

    def meets(self, other: "BlastRadius") -> bool:
        return self.namespaces is None or other.namespaces is None or bool(self.namespaces & other.namespaces)


def is_self_contained(experiment: Experiment) -> bool:
    """It cannot prepare anything for a later experiment, nor reach beyond the cluster that it is given."""
    try:
        steps = experiment.steps()
    except Refused:  # a probe provides a value
        return False
    holders = [experiment.content, experiment.content.get("steady-state-hypothesis") or {}]
    holders += [step.activity for step in steps]
    controls = (control for holder in holders for control in holder.get("controls") or ())
    return all(control.get("provider", {}).get("module") == CONTROL for control in controls) and all(
        step.definition
        and not step.definition.needs & _TO_DO_REAL_WORK
        and not any(key.startswith("KUBERNETES_") for key in step.secrets)
        for step in steps
    )


def blast_radii_of(experiments: Sequence[Experiment]) -> list[BlastRadius]:
    """Of self-contained experiments, from their plans. It only reads."""
    try:
        api = Context({}, {}).api
        return [_blast_radius(api, experiment) for experiment in experiments]
    except (ApiError, Refused):  # each run will say it
        return [BlastRadius() for _ in experiments]


def _blast_radius(api: Api, experiment: Experiment) -> BlastRadius:
    configuration = experiment.configuration()
    (run := Run()).adopt(configuration, [experiment.path.absolute().parent])
    try:
        checked = check_steps(experiment.steps(), configuration)
    finally:
        run.close()
    if not all(map(_keeps_to_its_namespace, checked)) or not all(map(_is_harmless, run.preview.upcoming)):
        return BlastRadius()
    own = {found.step.ns for found in checked if found.step.ns} | set(map(_namespace_of, run.preview.upcoming))
    return BlastRadius(frozenset(_with_those_it_calls(api, own, run.preview.upcoming))) if own else BlastRadius()


def _keeps_to_its_namespace(found: Checked) -> bool:
    step, prepared = found.step, found.prepared
    assert step.definition
    if found.obstacles or found.later or step.definition.on_a_node or (prepared and prepared.objections):
        return False
    if step.arguments.keys() & {"node_selector", "ns"} and not step.ns:
        return step.definition.kind == "probe" and "ns" not in step.arguments  # it only looks at nodes
    if isinstance(prepared, Plan):
        has_nodes = prepared.mechanism.nodes or prepared.mechanism.avoids
        return bool(step.ns) and not has_nodes and all(reserved.get("ns") for reserved in prepared.exclusive)
    return not (isinstance(prepared, Work) and any(target.startswith("node/") for target in prepared.targets))


def _is_harmless(manifest: Json) -> bool:
    """Pods that are tied to a node are often there to fill it."""
    return bool(_namespace_of(manifest)) and not _ON_A_CHOSEN_NODE.search(str(manifest))


def _namespace_of(manifest: Json) -> str:
    return objects.name_of(manifest) if manifest["kind"] == "Namespace" else manifest["metadata"].get("namespace", "")


def _with_those_it_calls(api: Api, own: set[str], upcoming: list[Json]) -> set[str]:
    """A Service elsewhere is called as `name.namespace`, and a webhook's may be called for any object."""
    known = set(map(objects.name_of, Query(kube.NAMESPACES).list(api)))
    reached, pending = set[str](), own | set(_webhook_namespaces(api))
    while pending:
        reached.add(ns := pending.pop())
        items = [*upcoming, *(item for resource in _MAY_NAME_A_SERVICE for item in Query(resource, ns).list(api))]
        text = str([(item.get("spec"), item.get("data")) for item in items])
        pending |= known.intersection(re.findall(r"(?<=\w)\.([a-z0-9-]+)", text)) - reached
    return reached


def _webhook_namespaces(api: Api) -> Iterator[str]:
    for resource in (kube.MUTATING, kube.VALIDATING):
        for hook in (hook for found in Query(resource).list(api) for hook in found.get("webhooks") or ()):
            if service := hook["clientConfig"].get("service"):
                yield service["namespace"]
