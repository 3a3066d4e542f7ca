"""Accounts for every object that the audit does not judge, so that none is passed in silence."""

from collections.abc import Callable, Iterable, Sequence

from chaoskube_faults._sources import Manifest, Omission
from chaoskube_faults._sources.api_versions import BUILT_IN
from chaoskube_faults._sources.manifest import POD_PATHS
from chaoskube_faults._sources.pod_makers import makes_pods, why_unknown

_TEST_HOOKS = {"test", "test-success", "test-failure"}
_SHOWN = 5


def _is_test_hook(annotations: dict[str, str]) -> bool:
    return {hook.strip() for hook in str(annotations.get("helm.sh/hook")).split(",")} <= _TEST_HOOKS


def account_for(
    manifests: Sequence[Manifest], workloads: Iterable[Manifest], is_read: Callable[[Manifest], object]
) -> tuple[list[Omission], list[str]]:
    """Return an omission for each object that runs pods and is not among `workloads`, and a note on the others."""
    judged = {workload.identity for workload in workloads}
    autoscaled = {target for manifest in manifests if (target := _scaled_by_keda(manifest))}
    omissions, hooks, at_zero, unknown = [], [], [], []
    for manifest in manifests:
        if manifest.identity in judged:
            continue
        if not makes_pods(manifest):
            if not (is_read(manifest) or manifest.content["kind"] in BUILT_IN.get(manifest.content["apiVersion"], ())):
                unknown.append(manifest.content["kind"])
        elif _is_test_hook(manifest.annotations):
            hooks.append(manifest.title)
        elif _wants_no_pod(manifest) and (manifest.namespace, manifest.title) not in autoscaled:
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
        reason=why_unknown(manifest.kind),
        namespace=manifest.namespace,
        file=manifest.file,
        line=manifest.line,
        annotations=manifest.annotations,
    )


def _wants_no_pod(manifest: Manifest) -> bool:
    spec = manifest.spec if isinstance(manifest.spec, dict) else {}
    return spec.get("replicas") == 0 or (manifest.kind in POD_PATHS and spec.get("parallelism") == 0)


def _scaled_by_keda(manifest: Manifest) -> tuple[str, str] | None:
    """Return the namespace and title of a ScaledObject's target. KEDA starts pods even for one that is at zero."""
    if manifest.kind != "ScaledObject.keda.sh" or not isinstance(manifest.spec, dict):
        return None
    if not isinstance(target := manifest.spec.get("scaleTargetRef"), dict):
        return None
    return manifest.namespace, f"{str(target.get('kind', 'Deployment')).lower()}/{target.get('name')}"


def _counted(names: list[str], one: str, many: str, ending: str) -> list[str]:
    distinct = list(dict.fromkeys(names))
    shown = ", ".join(distinct[:_SHOWN]) + (f" and {len(distinct) - _SHOWN} more" if distinct[_SHOWN:] else "")
    return [f"{len(names)} {one if len(names) == 1 else many}{ending} ({shown})"] if names else []
