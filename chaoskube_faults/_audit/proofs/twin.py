"""A twin of some workloads, for one incident. What decides a verdict stays, and what only takes time or hardware goes.

docs/proofs.md lists the differences. All of it is pure.
"""

import copy
import math
from collections.abc import Container, Iterator, Sequence

from chaoskube_faults._audit.fleet import Fleet
from chaoskube_faults._incidents.audited import DRAIN_PATIENCE
from chaoskube_faults._incidents.node_drain.scenario import cordon_for
from chaoskube_faults._incidents.shared_steps.neighbours import share_a_budget
from chaoskube_faults._incidents.shared_steps.replay import CALLS_NOTHING, DOUBT, REGISTRY, tag_of
from chaoskube_faults._incidents.shared_steps.requests import REPLAYED_PORT, ROUTED_PATHS, replayed_service
from chaoskube_faults._incidents.shared_steps.scenario import TwinNeeds
from chaoskube_faults._kube import Json, kube, objects
from chaoskube_faults._kube.model import Workload, identity_of, is_modelled
from chaoskube_faults._kube.model.base import HOOK_ANNOTATIONS
from chaoskube_faults._kube.model.nodes import CORDON
from chaoskube_faults._kube.model.pods import default_pull_policy
from chaoskube_faults._sandbox.stand_ins.rewriting import servers_of
from chaoskube_faults._sandbox.storage import provisioner
from chaoskube_faults._sources.manifest import POD_PATHS, WEBHOOK_KINDS, Manifest, dig, of_kind

from .batches import stated_needs
from .known_programs import runs_own_servers
from .placing import Pool, tolerates
from .quotas import quotas_for
from .routing import routed_paths

LOAD_IT = "To replay the workload on its real image, give that image with --load."
_OWN_LABEL = "chaoskube-faults/workload"
VOLUME_IMAGE = f"{REGISTRY}/image-volume:1"
_WEBHOOK_SERVER = "chaoskube-faults-webhooks"
WEBHOOK_IMAGE = f"{REGISTRY}/{_WEBHOOK_SERVER}:1"
_BESIDE_PODS = (
    *("Service", "ServiceAccount", "ConfigMap", "Secret"),
    *("PersistentVolumeClaim", "PodDisruptionBudget.policy"),
)
_OF_THE_CLUSTER = ("Namespace", "StorageClass.storage.k8s.io", *WEBHOOK_KINDS)  # some charts give them a namespace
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


def manifests_for(
    fleet: Fleet, pools: Sequence[Pool], needs: TwinNeeds, *, whole: bool, beside: Container[str] | None = None
) -> list[Manifest]:
    """Return the twin. With `whole` the rest of the application comes along, since real images may need it.

    Of the Services, budgets and such in their namespaces, `beside` has the identities to keep, if not all are wanted.
    """
    wanted = {workload.identity: (workload, pool) for pool in pools for workload in pool.group}
    namespaces, twin = {identity.namespace for identity in wanted}, []
    for manifest in fleet.manifests:
        identity = identity_of(manifest.content)
        is_near = manifest.kind in _OF_THE_CLUSTER or (
            manifest.kind in _BESIDE_PODS
            and manifest.namespace in namespaces
            and (beside is None or manifest.identity in beside)
        )
        is_wanted = whole or is_near or (is_modelled(manifest.content) and identity in wanted)
        is_unwanted = identity[1].removesuffix("Binding") in _MEDDLING or (
            manifest.kind in WEBHOOK_KINDS and not needs.keeps_webhooks
        )
        if is_wanted and not is_unwanted:
            twin.append(copied := Manifest(copy.deepcopy(manifest.content), manifest.file, manifest.line))
            if is_modelled(manifest.content) and identity in wanted:
                twin += _adapt(copied, *wanted[identity], fleet, needs)
            if needs.drains and copied.pod:
                _tolerate_other_drains(copied, [workload for workload, _ in wanted.values()])
    _give_volumes(twin, needs)
    return [*twin, *_webhook_server(twin), _namespace(objects.MANAGER, "privileged")]


def annotate(workload: Manifest, key: str, value: str) -> None:
    """Leave word for the replay on the workload's pods. The first value stays."""
    metadata = workload.pod.setdefault("metadata", {})
    metadata["annotations"] = {key: value} | objects.annotations_of(workload.pod)


def doubt(workload: Manifest, why: str) -> None:
    """Note that the twin assumes the best of something, so that a replay can break the workload but not clear it."""
    annotate(workload, DOUBT, why)


def _adapt(copied: Manifest, workload: Workload, pool: Pool, fleet: Fleet, needs: TwinNeeds) -> list[Manifest]:
    """Rewrite the copy of a workload, and return the objects that it needs beside it."""
    spec, beside = copied.pod["spec"], []
    for hook in HOOK_ANNOTATIONS:  # so that it is there, whenever it would run
        copied.annotations.pop(hook, None)
    if workload.is_controller and not workload.runs_on_every_node:
        copied.spec["replicas"] = workload.replicas
        copied.spec.pop("paused", None)
    if workload.is_job:
        copied.spec["suspend"] = True  # a replay starts a pod of it when it needs one
        copied.spec.pop("activeDeadlineSeconds", None)
    if (scheduler := spec.get("schedulerName", "default-scheduler")) != "default-scheduler" and needs.drains:
        doubt(
            copied,
            f"The workload's pods name the scheduler {scheduler}, which the test cluster lacks. It may place them "
            "badly.",
        )
    if not needs.has_real_images and runs_own_servers(workload):
        annotate(copied, CALLS_NOTHING, "true")
    pool.place(workload, spec, packed=needs.drains or needs.attaches_volumes)
    _pull_image_volumes(spec)
    if needs.keeps_quotas and not workload.is_job:
        beside += [Manifest(quota, "the twin") for quota in quotas_for(fleet, workload, spec)]
    if needs.serves_requests or needs.has_real_images or (needs.drains and stated_needs(workload)):
        beside += _own_service(copied, workload)
        if needs.has_real_images and (paths := routed_paths(workload, fleet.manifests)):
            annotate(copied, ROUTED_PATHS, " ".join(paths))
    if (
        needs.drains
        and _leaves_pods(workload)
        and any(share_a_budget(workload, one) for one in pool.group if not one.is_job)
    ):
        metadata = {"name": f"job-{tag_of(workload)}", "namespace": workload.ns}
        labels = {key: text for key, text in workload.pod.labels.items() if not key.endswith(("job-name", "-uid"))}
        template = {"metadata": {"labels": labels}, "spec": copy.deepcopy(spec)}
        beside.append(_made("batch/v1", "Job", metadata, spec={"template": template}))
    return beside


def _leaves_pods(workload: Workload) -> bool:
    """Tell whether it is a job whose finished pods stay for longer than a drain waits."""
    job = objects.field_at(workload.raw, list(workload.template_path[:-1])) or {}
    policies = "".join(text for key, text in workload.annotations.items() if key.endswith("/hook-delete-policy"))
    history = [workload.spec.get(f"{outcome}JobsHistoryLimit") for outcome in ("successful", "failed")]
    is_deleted = "succeeded" in policies.lower() or history == [0, 0]
    return workload.is_job and not is_deleted and job.get("ttlSecondsAfterFinished", math.inf) > DRAIN_PATIENCE


def _pull_image_volumes(spec: Json) -> None:
    """Have an init container pull in place of each image volume, which the sandbox's kubelets do not mount."""
    for number, volume in enumerate(spec.get("volumes") or ()):
        if source := volume.pop("image", None):
            volume["emptyDir"] = {}
            policy = source.get("pullPolicy") or default_pull_policy(source["reference"])
            puller = {"name": f"image-volume-{number}", "image": VOLUME_IMAGE, "imagePullPolicy": policy}
            puller["securityContext"] = copy.deepcopy(dig(spec["containers"][0], "securityContext"))
            spec["initContainers"] = [puller, *(spec.get("initContainers") or ())]


def _own_service(copied: Manifest, workload: Workload) -> list[Manifest]:
    """Return a copy of its Service that selects only its pods, so that no lost request is a neighbour's."""
    if not (service := replayed_service(workload)):
        return []
    own = {_OWN_LABEL: tag_of(workload)}
    copied.pod.setdefault("metadata", {})["labels"] = workload.pod.labels | own
    port = service.main_port(workload.pod)
    annotate(copied, REPLAYED_PORT, str(service.target_of(port, workload.pod)))
    spec: Json = {"selector": own, "ports": [{key: value for key, value in port.items() if key != "nodePort"}]}
    spec["publishNotReadyAddresses"] = service.publishes_not_ready
    return [_made("v1", "Service", {"name": tag_of(workload), "namespace": workload.ns}, spec=spec)]


def _tolerate_other_drains(copied: Manifest, drained: Sequence[Workload]) -> None:
    """Let each workload meet only the cordons of its own drains, and not even those if it tolerates a real one."""
    spec, identity = copied.pod["spec"], identity_of(copied.content)
    others = [one for one in drained if one.identity != identity or tolerates(one, CORDON)]
    spec["tolerations"] = [*(spec.get("tolerations") or ()), *map(cordon_for, others)]


def _give_volumes(twin: list[Manifest], needs: TwinNeeds) -> None:
    """Put all claims on the sandbox's drivers. Only volumes that attach keep to their access modes, and cost time."""
    attaching = needs.attaches_volumes
    classes = {found.name: found for found in of_kind(twin, "StorageClass.storage.k8s.io")}
    for storage_class in classes.values():
        storage_class.content["provisioner"] = provisioner.CSI_DRIVER if attaching else provisioner.NAME
        storage_class.content.pop("allowedTopologies", None)
        storage_class.annotations.clear()
    known = {found.identity for found in twin}
    for workload in list(twin):
        own = set(map(objects.name_of, workload.spec.get("volumeClaimTemplates") or ()))
        for volume in dig(workload.pod, "spec").get("volumes") or ():
            claim = _claim(workload.namespace, dig(volume, "persistentVolumeClaim").get("claimName"))
            if "persistentVolumeClaim" in volume and claim.identity not in known and volume["name"] not in own:
                twin.append(claim)
                if attaching or needs.drains:
                    why = f"The PersistentVolumeClaim {claim.name} is not in the manifests"
                    doubt(workload, f"{why}, so it is not known whether two nodes can mount it. Add it to the input.")
    for spec in _claim_specs(twin):
        for key in ("volumeName", "selector", "dataSource", "dataSourceRef", "volumeMode"):
            spec.pop(key, None)
        if spec.get("storageClassName") not in classes or spec["storageClassName"].startswith("sandbox"):
            spec["storageClassName"] = "sandbox-csi" if attaching else "sandbox"
    for claim in of_kind(twin, "PersistentVolumeClaim") if needs.drains else ():
        claim.spec["storageClassName"] = "sandbox-csi"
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
    spec = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Mi"}}}
    return _made("v1", kube.CLAIMS.kind, {"name": name, "namespace": ns}, spec=spec)
