"""Accounts for every object that the audit does not judge, so that none is passed in silence."""

from collections.abc import Iterable, Iterator, Sequence

from chaoskube_faults._inputs.phrases import listed
from chaoskube_faults._kube.api_versions import BUILT_IN
from chaoskube_faults._kube.model import (
    Application,
    Budget,
    KubeObject,
    Service,
    Workload,
    identity_of,
    is_modelled,
    kind_of,
)
from chaoskube_faults._kube.model.base import is_test_hook
from chaoskube_faults._sources import Manifest, Omission
from chaoskube_faults._sources.pod_makers import makes_pods, why_unknown

_SHOWN, _NAMED = 5, 20


def account_for(
    manifests: Sequence[Manifest], application: Application, workloads: Iterable[Workload]
) -> tuple[list[Omission], list[str]]:
    """Return an omission for each object that runs pods and is not among `workloads`, and a note on the others."""
    judged = {workload.identity for workload in workloads}
    omissions, hooks, at_zero, unknown = [], [], [], []
    for manifest in manifests:
        workload = application.workload(identity_of(manifest.content)) if kind_of(manifest.content) else None
        if workload and workload.identity in judged:
            continue
        if not makes_pods(manifest):
            if not (
                is_modelled(manifest.content)
                or manifest.content["kind"] in BUILT_IN.get(manifest.content["apiVersion"], ())
            ):
                unknown.append(manifest.content["kind"])
        elif is_test_hook(manifest.annotations):
            hooks.append(manifest.title)
        elif not workload.replicas if workload else _wants_no_pod(manifest):
            at_zero.append(manifest.title)
        else:
            omissions.append(_omission(manifest))
    counts = [
        *_counted(unknown, "object of a kind that is", "objects of kinds that are", " not known to run pods"),
        *_counted(at_zero, "workload", "workloads", " scaled to zero"),
        *_counted(hooks, "Helm test hook", "Helm test hooks", ""),
    ]
    return omissions, [f"Left out: {'; '.join(counts)}."] if counts else []


def _omission(manifest: Manifest) -> Omission:
    return Omission(
        name=manifest.title,
        reason=_why_not_judged(manifest),
        namespace=manifest.namespace,
        file=manifest.file,
        line=manifest.line,
        annotations=manifest.annotations,
    )


def _why_not_judged(manifest: Manifest) -> str:
    if manifest.made_by:
        return (
            f"This object's controller {manifest.made_by} is not in the input, and decides how its pods are "
            "replaced. Add that controller's manifest."
        )
    if kind_of(manifest.content) and (reference := manifest.spec.get("workloadRef")):
        return (
            f"This workload's pod template is in {reference['name']}, which spec.workloadRef names and which is "
            "not in the input. Add that manifest."
        )
    return why_unknown(manifest.kind)


def _wants_no_pod(manifest: Manifest) -> bool:
    return isinstance(manifest.spec, dict) and manifest.spec.get("replicas") == 0


def selecting_nothing(application: Application) -> Iterator[str]:
    """Name each Service, budget and autoscaler that was meant for some workload and reaches none."""
    selecting: list[Service | Budget] = [*application.every(Service), *application.every(Budget)]
    idle: list[KubeObject] = [
        one for one in selecting if one.selector is not None and not application.selected_by(one.ns, one.selector)
    ]
    idle += [autoscaler for autoscaler in application.autoscalers if not application.workload(autoscaler.target)]
    if idle:
        names = listed([f"{one.title} in {one.ns}" for one in idle], _NAMED)
        verb, own = ("selects", "its") if len(idle) == 1 else ("select", "their")
        yield f"{names} {verb} no workload of this audit. Check {own} namespace and selector."


def _counted(names: list[str], one: str, many: str, ending: str) -> list[str]:
    shown = listed(list(dict.fromkeys(names)), _SHOWN)
    return [f"{len(names)} {one if len(names) == 1 else many}{ending} ({shown})"] if names else []
