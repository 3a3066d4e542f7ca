"""Takes from a twin what only costs time or needs the real program. It is pure."""

import math
from contextlib import suppress

from chaoskube_faults._incidents.shared_steps.replay import REGISTRY, STOPS_FASTER_BY
from chaoskube_faults._incidents.shared_steps.scenario import TwinNeeds
from chaoskube_faults._inputs.images import Image
from chaoskube_faults._kube import Json, objects
from chaoskube_faults._kube.model import Container
from chaoskube_faults._sandbox.stand_ins.rewriting import is_served_by_stand_ins, is_stand_in
from chaoskube_faults._sandbox.stand_ins.server import INJECTING
from chaoskube_faults._sources.manifest import WEBHOOK_KINDS, Manifest, dig, of_kind

_LONGEST_PAUSE, _LONGEST_GRACE = 6, 30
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


def simplify(twin: list[Manifest], needs: TwinNeeds) -> None:
    """Simplify the twin in place, once its images are settled and its stand-ins are known."""
    for workload in (manifest for manifest in twin if manifest.pod):
        spec = workload.pod["spec"]
        _shorten_stops(spec, keeps_long_ones=needs.keeps_long_stops)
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
    """Shorten the stops, so that one workload does not hold up an incident that is not about them."""

    def shorter(seconds: float) -> int:
        return math.ceil(seconds / STOPS_FASTER_BY if keeps_long_ones else min(seconds, _LONGEST_PAUSE))

    if not keeps_long_ones:
        spec["terminationGracePeriodSeconds"] = min(spec.get("terminationGracePeriodSeconds", 30), _LONGEST_GRACE)
    for container in objects.containers_of(spec):
        hook, seconds = dig(container, "lifecycle", "preStop"), Container(container).pre_stop_seconds
        only_sleeps = "sleep" in hook or is_stand_in(container)
        if seconds and only_sleeps and (keeps_long_ones or seconds > _LONGEST_PAUSE):
            hook.clear()
            hook["sleep"] = {"seconds": shorter(min(seconds, spec.get("terminationGracePeriodSeconds", 30)))}


def _strip(workload: Manifest) -> None:
    """Strip a pod that runs only stand-ins, so that it is Ready as soon as it listens."""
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
