"""The order in which a first installation applies its objects, with Helm's and Argo CD's hooks."""

from contextlib import suppress
from enum import Enum, auto

from chaoskube_faults._kube.model.base import HOOK_ANNOTATIONS
from chaoskube_faults._sources.manifest import POD_PATHS, WEBHOOK_KINDS, Manifest

DEFINITION = "CustomResourceDefinition.apiextensions.k8s.io"
API_SERVICE = "APIService.apiregistration.k8s.io"
_WEIGHT_ANNOTATIONS = ("helm.sh/hook-weight", "argocd.argoproj.io/sync-wave")


class Stage(Enum):
    FOUNDATION = auto()  # namespaces and CRDs
    SETTINGS = auto()  # whatever runs no pod
    EARLY_HOOKS = auto()
    WORKLOADS = auto()
    WEBHOOKS = auto()  # they would block their own servers
    LATE_HOOKS = auto()
    NEVER = auto()  # hooks for tests, upgrades, rollbacks and deletion


def stage_of(manifest: Manifest) -> Stage:
    hooks = {hook.strip() for key in HOOK_ANNOTATIONS for hook in (manifest.annotations.get(key) or "").split(",")}
    early, late = hooks & {"pre-install", "PreSync"}, hooks & {"post-install", "PostSync"}
    if any(hooks) and not (early or late or hooks & {"Sync", "crd-install"}):
        return Stage.NEVER
    if manifest.kind in ("Namespace", DEFINITION):
        return Stage.FOUNDATION
    if manifest.kind in (*WEBHOOK_KINDS, API_SERVICE):
        return Stage.WEBHOOKS
    if manifest.kind not in POD_PATHS:
        return Stage.SETTINGS
    if early:
        return Stage.EARLY_HOOKS
    return Stage.LATE_HOOKS if late else Stage.WORKLOADS


def in_stage(manifests: list[Manifest], stage: Stage) -> list[Manifest]:
    found = [manifest for manifest in manifests if stage_of(manifest) is stage]
    if stage in (Stage.EARLY_HOOKS, Stage.LATE_HOOKS):
        return sorted(found, key=lambda hook: (_weight(hook), hook.name))
    return sorted(found, key=lambda manifest: manifest.kind not in ("ServiceAccount", "StorageClass.storage.k8s.io"))


def _weight(hook: Manifest) -> int:
    for key in _WEIGHT_ANNOTATIONS:
        with suppress(KeyError, ValueError):
            return int(hook.annotations[key])
    return 0
