"""Takes from a twin what only costs time or needs the real program, and notes where that could matter. It is pure."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from chaoskube_faults._incidents.audited import DRAIN_PATIENCE
from chaoskube_faults._incidents.shared_steps.replay import REGISTRY, TIMINGS_KEPT
from chaoskube_faults._incidents.shared_steps.scenario import TwinNeeds
from chaoskube_faults._inputs.images import Image
from chaoskube_faults._kube import Json, objects
from chaoskube_faults._kube.model import Workload, identity_of, workload_of
from chaoskube_faults._sandbox.sizing.capacity import COUNTED_ONLY
from chaoskube_faults._sandbox.stand_ins.building import SERVE
from chaoskube_faults._sandbox.stand_ins.hooks import sleeps_in
from chaoskube_faults._sandbox.stand_ins.rewriting import is_served_by_stand_ins, is_stand_in, ports_of
from chaoskube_faults._sandbox.stand_ins.server import INJECTING
from chaoskube_faults._sources.manifest import WEBHOOK_KINDS, Manifest, dig, of_kind

from .acting import act_out_needs, has_a_timed_stop
from .placing import renumber_host_ports
from .serving import LONGEST_PAUSE, act_out_serving
from .twin import LOAD_IT, annotate, doubt

_LONGEST_GRACE = 30
_LONGEST_TIMED_GRACE, _LONGEST_TIMED_PAUSE = 80, 30  # where requests or the program itself take time
_STOPS_FASTER_BY = 60
_LONGEST_START = 45
_OF_THE_REAL_PROGRAM = ("env", "envFrom", "livenessProbe", "volumeDevices", "workingDir")
_OF_THE_REAL_CLUSTER = (
    *("hostPID", "hostIPC", "hostUsers", "readinessGates"),
    *("schedulingGates", "resourceClaims", "resources"),
)


def simplify(
    twin: list[Manifest], written: Mapping[str, Manifest], needs: TwinNeeds, workloads: Sequence[Workload]
) -> None:
    """Simplify the twin in place, once its stand-ins are known. `written` has its objects as they were before that."""
    host_ports, modelled = itertools.count(), {one.identity: one for one in workloads}
    for workload in (manifest for manifest in twin if manifest.pod):
        original = written[workload.identity]
        as_written = workload_of(original.content) if needs.serves_requests else None
        is_real = not all(map(is_stand_in, workload.containers))
        _shorten_stops(
            workload, original, needs, is_timed=bool(as_written and (is_real or has_a_timed_stop(as_written)))
        )
        if not is_real:
            _strip(workload, host_ports)
            _shorten_starts(workload, needs)
            if as_written:
                act_out_serving(workload, original, written.values(), as_written)
            if needs.drains and (own := modelled.get(identity_of(workload.content))):
                act_out_needs(workload, own)
            if needs.keeps_long_stops:  # or else a Job's pod would have ended before it can be stopped
                for container in workload.pod["spec"]["containers"]:
                    container["command"] = [SERVE, *map(str, ports_of(container))]
        for container in workload.containers:
            with suppress(ValueError):  # the kubelet will call it an InvalidImageName
                container["image"] = f"{REGISTRY}/{Image.parse(container['image']).place}"
    for configuration in of_kind(twin, WEBHOOK_KINDS[0]):
        for number, hook in enumerate(configuration.content.get("webhooks", ())):
            if is_served_by_stand_ins(service := dig(hook, "clientConfig", "service"), twin):
                service["path"] = f"{INJECTING}{configuration.name[:50]}-{number}"


def _shorten_stops(workload: Manifest, original: Manifest, needs: TwinNeeds, *, is_timed: bool) -> None:
    """Shorten the stops, so that no replay waits for more than its verdict needs."""
    spec = workload.pod["spec"]
    grace = max(spec.get("terminationGracePeriodSeconds", _LONGEST_GRACE), 0)
    if not needs.keeps_long_stops:
        spec["terminationGracePeriodSeconds"] = min(grace, _LONGEST_TIMED_GRACE if is_timed else _LONGEST_GRACE)
    for container, real in zip(workload.containers, original.containers, strict=True):
        hook = dig(real, "lifecycle", "preStop")
        if not hook or not (is_stand_in(container) or "sleep" in hook):
            continue
        sleeps = sleeps_in(hook, real)
        seconds = min(sleeps.seconds, grace)
        if needs.keeps_long_stops:
            seconds = seconds / _STOPS_FASTER_BY if seconds <= DRAIN_PATIENCE else min(seconds, 2 * DRAIN_PATIENCE)
            if not sleeps.are_all and grace > DRAIN_PATIENCE:
                why = (
                    f"Only its real image can show how long the preStop hook of the container {real['name']} "
                    "takes. Give that image with --load."
                )
                doubt(workload, f"{why} {LOAD_IT}")
        elif needs.serves_requests or not is_stand_in(container):
            seconds = min(seconds if sleeps.are_all else grace, _LONGEST_TIMED_PAUSE if is_timed else LONGEST_PAUSE)
        else:
            seconds = 0
        del container["lifecycle"]["preStop"]
        if whole := math.floor(seconds):
            container["lifecycle"]["preStop"] = {"sleep": {"seconds": whole}}


def _shorten_starts(workload: Manifest, needs: TwinNeeds) -> None:
    """Keep the timings of probes and minReadySeconds where they could outlast the deadline, and otherwise cut them."""
    probes = [one[key] for one in workload.containers for key in ("startupProbe", "readinessProbe") if key in one]
    waits = [
        probe.get("initialDelaySeconds", 0) + probe.get("periodSeconds", 10) * probe.get("successThreshold", 1)
        for probe in probes
    ]
    seconds, found = sum(waits) + workload.spec.get("minReadySeconds", 0), workload_of(workload.content)
    if needs.serves_requests and found and found.has_progress_deadline and seconds >= found.progress_deadline:
        if seconds <= _LONGEST_START:
            annotate(workload, TIMINGS_KEPT, "true")
            return
        doubt(
            workload,
            f"The workload's probes and minReadySeconds may take {seconds} s, which would outlast "
            "progressDeadlineSeconds. "
            f"That was not tried, since a replay waits at most {_LONGEST_START} s for a pod. Raise that deadline.",
        )
    for probe in probes:
        probe |= {"initialDelaySeconds": 0, "periodSeconds": 1, "successThreshold": 1, "failureThreshold": 120}
    if workload.spec.get("minReadySeconds"):
        workload.spec["minReadySeconds"] = 1


def _strip(workload: Manifest, host_ports: Iterator[int]) -> None:
    """Strip a pod that runs only stand-ins of what belongs to the real program, or to the real cluster."""
    spec = workload.pod["spec"]
    renumber_host_ports(spec, host_ports)
    for key in _OF_THE_REAL_CLUSTER:
        spec.pop(key, None)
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
        limits = dig(container, "resources", "limits")
        container["resources"] = {"limits": {name: limits[name] for name in limits if name.startswith(COUNTED_ONLY)}}
        dig(container, "lifecycle").pop("postStart", None)
        for holder in (spec, container):
            for key in ("appArmorProfile", "seLinuxOptions", "privileged"):
                dig(holder, "securityContext").pop(key, None)
        container["volumeMounts"] = [{"name": name, "mountPath": f"/volumes/{name}"} for name in dict.fromkeys(claims)]
        for key in ("startupProbe", "readinessProbe"):
            _ask_only_the_port(container, key)


def _ask_only_the_port(container: Json, key: str) -> None:
    """Make a probe pass once the stand-in listens, whatever it asks of the real program."""
    if probe := container.get(key):
        handlers = [probe.pop(kind) for kind in ("httpGet", "grpc", "tcpSocket", "exec") if kind in probe]
        if ports := [handler["port"] for handler in handlers if "port" in handler] or ports_of(container):
            probe["tcpSocket"] = {"port": ports[-1]}
        else:
            del container[key]
