"""A twin of some workloads, for one incident. What decides a verdict stays, and what only takes time or hardware goes.

docs/audit.md lists the differences. All of it is pure.
"""

import copy
from collections.abc import Iterator, Sequence

from chaoskube_faults._audit.fleet import Fleet
from chaoskube_faults._incidents.shared_steps.replay import REGISTRY
from chaoskube_faults._incidents.shared_steps.scenario import TwinNeeds
from chaoskube_faults._kube import Json, kube, objects
from chaoskube_faults._kube.model import Workload, identity_of, is_modelled
from chaoskube_faults._sandbox.stand_ins.rewriting import servers_of
from chaoskube_faults._sandbox.storage import provisioner
from chaoskube_faults._sources.manifest import POD_PATHS, WEBHOOK_KINDS, Manifest, dig, of_kind

from .batches import with_neighbours

_HOST = "kubernetes.io/hostname"
_WEBHOOK_SERVER = "chaoskube-faults-webhooks"
WEBHOOK_IMAGE = f"{REGISTRY}/{_WEBHOOK_SERVER}:1"
_BESIDE_PODS = (
    *("Namespace", "Service", "ServiceAccount", "ConfigMap", "Secret", "PersistentVolumeClaim"),
    *("PodDisruptionBudget.policy", "StorageClass.storage.k8s.io", *WEBHOOK_KINDS),
)
# They would act on a replay of their own accord.
_MEDDLING = (
    "HorizontalPodAutoscaler",
    "ResourceQuota",
    "LimitRange",
    "ValidatingAdmissionPolicy",
    "APIService",
    "PersistentVolume",
    "Node",
)


def manifests_for(fleet: Fleet, batch: Sequence[Workload], needs: TwinNeeds, *, whole: bool) -> list[Manifest]:
    """Return the twin. With `whole` the rest of the application comes along, since real images may need it."""
    audited = {workload.identity: workload for workload in fleet.workloads}
    wanted = {one.identity for workload in batch for one in with_neighbours(workload)}
    namespaces, twin = {workload.ns for workload in batch}, []
    for manifest in fleet.manifests:
        identity = identity_of(manifest.content)
        is_near = manifest.kind in _BESIDE_PODS and (
            "namespace" not in manifest.content["metadata"] or manifest.namespace in namespaces
        )
        is_wanted = whole or is_near or (is_modelled(manifest.content) and identity in wanted)
        is_unwanted = identity[1].removesuffix("Binding") in _MEDDLING or (
            manifest.kind in WEBHOOK_KINDS and not needs.keeps_webhooks
        )
        if is_wanted and not is_unwanted:
            twin.append(copied := Manifest(copy.deepcopy(manifest.content), manifest.file, manifest.line))
            if is_modelled(manifest.content) and identity in audited:
                _place(copied, audited[identity], needs)
    _give_volumes(twin, attaching=needs.attaches_volumes)
    return [*twin, *_webhook_server(twin), _namespace(objects.MANAGER, "privileged")]


def _place(copied: Manifest, workload: Workload, needs: TwinNeeds) -> None:
    spec = copied.pod["spec"]
    for hook in ("helm.sh/hook", "argocd.argoproj.io/hook"):  # so that it is there, whenever it would run
        copied.annotations.pop(hook, None)
    if workload.is_controller and not workload.runs_on_every_node:
        copied.spec["replicas"] = workload.replicas
        copied.spec.pop("paused", None)
    if "schedule" in copied.spec:
        copied.spec["suspend"] = True
    for job in (copied.spec, dig(copied.spec, "jobTemplate", "spec")):
        job.pop("ttlSecondsAfterFinished", None)  # it would be gone before its proof
    has_a_volume_for_one_node = any(claim.is_for_one_node for claim in workload.shared_claims)
    is_tied = _HOST in spec.get("nodeSelector", {}) or (needs.attaches_volumes and has_a_volume_for_one_node)
    dig(spec, "affinity").pop("nodeAffinity", None)
    spec.pop("nodeSelector", None)
    if is_tied and not workload.runs_on_every_node:
        one = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["node-1"]}]}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [one]}}
        spec.setdefault("affinity", {})["nodeAffinity"] = required


def _give_volumes(twin: list[Manifest], *, attaching: bool) -> None:
    classes = {found.name: found for found in of_kind(twin, "StorageClass.storage.k8s.io")}
    for storage_class in classes.values():
        storage_class.content["provisioner"] = provisioner.CSI_DRIVER if attaching else provisioner.NAME
        storage_class.content.pop("allowedTopologies", None)
        storage_class.annotations.clear()
    for workload in twin:  # a claim that is made elsewhere
        for volume in dig(workload.pod, "spec").get("volumes", ()):
            claim = _claim(workload.namespace, dig(volume, "persistentVolumeClaim").get("claimName"))
            if "persistentVolumeClaim" in volume and all(claim.identity != found.identity for found in twin):
                twin.append(claim)
    for spec in _claim_specs(twin):
        for key in ("volumeName", "selector", "dataSource", "dataSourceRef", "volumeMode"):
            spec.pop(key, None)
        if spec.get("storageClassName") not in classes or spec["storageClassName"].startswith("sandbox"):
            spec["storageClassName"] = "sandbox-csi" if attaching else "sandbox"
    twin[:] = [found for found in twin if not (found in classes.values() and found.name.startswith("sandbox"))]


def _claim_specs(twin: list[Manifest]) -> Iterator[Json]:
    for manifest in twin:
        if manifest.kind == "PersistentVolumeClaim":
            yield manifest.spec
        if manifest.kind in POD_PATHS:
            ephemeral = (
                dig(volume, "ephemeral", "volumeClaimTemplate")
                for volume in dig(manifest.pod, "spec").get("volumes", ())
            )
            yield from (
                found["spec"]
                for found in (*manifest.spec.get("volumeClaimTemplates", ()), *ephemeral)
                if "spec" in found
            )


def _webhook_server(twin: list[Manifest]) -> list[Manifest]:
    """A stand-in for the webhooks whose own servers are not among the workloads."""
    orphans = [hook for hook in _hooks(twin) if not servers_of(dig(hook, "clientConfig", "service"), twin)]
    for hook in orphans:
        hook["clientConfig"] = {"service": {"namespace": _WEBHOOK_SERVER, "name": "server", "port": 443}}
    metadata, labels = {"name": "server", "namespace": _WEBHOOK_SERVER}, {"app": _WEBHOOK_SERVER}
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "server", "image": WEBHOOK_IMAGE}]}}
    server = [
        _made("apps/v1", "Deployment", metadata, spec={"selector": {"matchLabels": labels}, "template": pod}),
        _made("v1", "Service", metadata, spec={"selector": labels, "ports": [{"port": 443, "targetPort": 8443}]}),
    ]
    return server if orphans else []


def _hooks(twin: list[Manifest]) -> list[Json]:
    return [hook for found in of_kind(twin, *WEBHOOK_KINDS) for hook in found.content.get("webhooks", ())]


def _made(api_version: str, kind: str, metadata: Json, **fields: object) -> Manifest:
    return Manifest({"apiVersion": api_version, "kind": kind, "metadata": dict(metadata), **fields}, "the twin")


def _namespace(name: str, level: str) -> Manifest:
    return _made("v1", "Namespace", {"name": name, "labels": {"pod-security.kubernetes.io/enforce": level}})


def _claim(ns: str, name: str | None) -> Manifest:
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    return _made("v1", kube.CLAIMS.kind, {"name": name, "namespace": ns}, spec=spec)
