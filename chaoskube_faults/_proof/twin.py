"""A twin of some workloads, for one incident. What decides a verdict stays, and what only takes time or hardware goes.

docs/audit.md lists the differences. All of it is pure.
"""

import copy
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress

from chaoskube_faults._audit.fleet import Fleet, resource_of
from chaoskube_faults._cluster import Json, kube, limits, objects
from chaoskube_faults._incidents import Replay
from chaoskube_faults._incidents.changes import identity_of
from chaoskube_faults._incidents.subject import Subject
from chaoskube_faults._incidents.trial import REGISTRY, STOPS_FASTER_BY
from chaoskube_faults._inputs.images import Image
from chaoskube_faults._manifests.manifest import POD_PATHS, WEBHOOK_KINDS, Manifest, dig, of_kind
from chaoskube_faults._sandbox import provisioner
from chaoskube_faults._sandbox.stand_ins.rewriting import is_served_by_stand_ins, is_stand_in, servers_of
from chaoskube_faults._sandbox.stand_ins.server import INJECTING

_HOST = "kubernetes.io/hostname"
_WEBHOOK_SERVER = "chaoskube-faults-webhooks"
WEBHOOK_IMAGE = f"{REGISTRY}/{_WEBHOOK_SERVER}:1"
_LONGEST_PAUSE, _LONGEST_GRACE = 6, 30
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
)
_OF_THE_REAL_PROGRAM = (
    "env",
    "envFrom",
    "resources",
    "startupProbe",
    "livenessProbe",
    "readinessProbe",
    "volumeDevices",
    "workingDir",
)
_OF_THE_REAL_CLUSTER = (
    "hostNetwork",
    "hostPID",
    "hostIPC",
    "hostUsers",
    "schedulerName",
    "readinessGates",
    "schedulingGates",
    "resourceClaims",
    "resources",
    "nodeName",
)


def manifests_for(fleet: Fleet, batch: Sequence[Subject], replay: Replay, *, whole: bool) -> list[Manifest]:
    """With `whole` the rest of the application comes along, since real images may need it."""
    subjects = {identity_of(subject.written): subject for subject in fleet.subjects}
    wanted = {identity_of(item) for subject in batch for item in (subject.written, *subject.neighbours)}
    namespaces, twin = {subject.ns for subject in batch}, []
    for manifest in fleet.manifests:
        identity = identity_of(manifest.content)
        is_near = manifest.kind in _BESIDE_PODS and (
            "namespace" not in manifest.content["metadata"] or manifest.namespace in namespaces
        )
        is_wanted = whole or is_near or (resource_of(manifest) and identity in wanted)
        is_unwanted = identity[1].removesuffix("Binding") in _MEDDLING or (
            manifest.kind in WEBHOOK_KINDS and not replay.keeps_webhooks
        )
        if is_wanted and not is_unwanted:
            twin.append(copied := Manifest(copy.deepcopy(manifest.content), manifest.file, manifest.line))
            if resource_of(manifest) and identity in subjects:
                _place(copied, subjects[identity], replay)
    _give_volumes(twin, attaching=replay.attaches_volumes)
    return [*twin, *_webhook_server(twin), _namespace(objects.MANAGER, "privileged")]


def _place(workload: Manifest, subject: Subject, replay: Replay) -> None:
    spec = workload.pod["spec"]
    for hook in ("helm.sh/hook", "argocd.argoproj.io/hook"):  # so that it is there, whenever it would run
        workload.annotations.pop(hook, None)
    if subject.kind in ("Deployment", "StatefulSet"):
        workload.spec["replicas"] = subject.replicas
        workload.spec.pop("paused", None)
    if subject.kind == "CronJob":
        workload.spec["suspend"] = True
    is_tied = _HOST in spec.get("nodeSelector", {}) or (replay.attaches_volumes and subject.single_node_claims)
    dig(spec, "affinity").pop("nodeAffinity", None)
    spec.pop("nodeSelector", None)
    if is_tied and subject.kind != "DaemonSet":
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


def lighten(twin: list[Manifest], replay: Replay) -> None:
    """Called once the images are settled, and stand-ins are known."""
    for workload in (manifest for manifest in twin if manifest.pod):
        spec = workload.pod["spec"]
        _shorten_stops(spec, keeps_long_ones=replay.keeps_long_stops)
        if all(map(is_stand_in, workload.containers)):
            _strip(workload)
        for container in workload.containers:
            with suppress(ValueError):  # the kubelet will call it an InvalidImageName
                container["image"] = f"{REGISTRY}/{Image.parse(container['image']).place}"
    for configuration in of_kind(twin, WEBHOOK_KINDS[0]):
        for number, hook in enumerate(configuration.content.get("webhooks", ())):
            if is_served_by_stand_ins(service := dig(hook, "clientConfig", "service"), twin):
                service["path"] = f"{INJECTING}{configuration.name[:50]}-{number}"


def _shorten_stops(spec: Json, *, keeps_long_ones: bool) -> None:
    """Otherwise one workload's slow stop would hold up an incident that is not about that."""

    def shorter(seconds: float) -> int:
        return math.ceil(seconds / STOPS_FASTER_BY if keeps_long_ones else min(seconds, _LONGEST_PAUSE))

    if not keeps_long_ones:
        spec["terminationGracePeriodSeconds"] = min(spec.get("terminationGracePeriodSeconds", 30), _LONGEST_GRACE)
    for container in objects.containers_of(spec):
        hook, seconds = dig(container, "lifecycle", "preStop"), limits.pre_stop_seconds(container)
        only_sleeps = "sleep" in hook or is_stand_in(container)
        if seconds and only_sleeps and (keeps_long_ones or seconds > _LONGEST_PAUSE):
            hook.clear()
            hook["sleep"] = {"seconds": shorter(min(seconds, spec.get("terminationGracePeriodSeconds", 30)))}


def _strip(workload: Manifest) -> None:
    """For pods that run only stand-ins. Each is Ready as soon as it listens."""
    spec = workload.pod["spec"]
    workload.spec.pop("minReadySeconds", None)
    for key in _OF_THE_REAL_CLUSTER:
        spec.pop(key, None)
    if spec.get("dnsPolicy") == "ClusterFirstWithHostNet":
        del spec["dnsPolicy"]
    dig(spec, "securityContext").pop("sysctls", None)
    spec["automountServiceAccountToken"] = False
    spec["volumes"] = [
        found for found in spec.get("volumes", ()) if found.keys() & {"persistentVolumeClaim", "ephemeral"}
    ]
    claims = [
        *(found["name"] for found in spec["volumes"]),
        *map(objects.name_of, workload.spec.get("volumeClaimTemplates", ())),
    ]
    for container in workload.containers:
        for key in _OF_THE_REAL_PROGRAM:
            container.pop(key, None)
        dig(container, "lifecycle").pop("postStart", None)
        for holder in (spec, container):
            for key in ("appArmorProfile", "seLinuxOptions", "privileged"):
                dig(holder, "securityContext").pop(key, None)
        container["volumeMounts"] = [{"name": name, "mountPath": f"/volumes/{name}"} for name in dict.fromkeys(claims)]
        if ports := [word for word in container["command"][1:] if word.isdecimal()]:
            container["readinessProbe"] = {
                "tcpSocket": {"port": int(ports[-1])},
                "periodSeconds": 1,
                "failureThreshold": 30,
            }


def _hooks(twin: list[Manifest]) -> list[Json]:
    return [hook for found in of_kind(twin, *WEBHOOK_KINDS) for hook in found.content.get("webhooks", ())]


def _made(api_version: str, kind: str, metadata: Json, **fields: object) -> Manifest:
    return Manifest({"apiVersion": api_version, "kind": kind, "metadata": dict(metadata), **fields}, "the twin")


def _namespace(name: str, level: str) -> Manifest:
    return _made("v1", "Namespace", {"name": name, "labels": {"pod-security.kubernetes.io/enforce": level}})


def _claim(ns: str, name: str | None) -> Manifest:
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    return _made("v1", kube.CLAIMS.kind, {"name": name, "namespace": ns}, spec=spec)
