"""Makes a pod of stand-ins take requests in the way that its manifests tell. It is pure."""

import json
import re
from collections.abc import Collection

from chaoskube_faults._incidents.rollout.scenario import ENOUGH_SECONDS, LISTENS_AFTER
from chaoskube_faults._incidents.shared_steps.requests import REPLAYED_PORT
from chaoskube_faults._kube import Json, objects
from chaoskube_faults._kube.model import Pod, Workload
from chaoskube_faults._kube.model.routes import main_container
from chaoskube_faults._sandbox.stand_ins.hooks import sleeps_in
from chaoskube_faults._sandbox.stand_ins.rewriting import ports_of, selects
from chaoskube_faults._sources.manifest import Manifest, dig

from .acting import act_out_start, act_out_stop
from .twin import LOAD_IT, doubt

LONGEST_PAUSE = 6
_LOOPBACK = re.compile(r"(?:localhost|127\.0\.0\.1):(\d+)")
_TELEMETRY = re.compile(r"metric|export|prom|stats|telemetry|otel|otlp|monitor|health|reload|log")


def act_out_serving(
    workload: Manifest, original: Manifest, everything: Collection[Manifest], written: Workload
) -> None:
    """Have the server act out its facts and call the containers behind it, and note what the manifests leave open."""
    pairs, starts_in = list(zip(workload.containers, original.containers, strict=True)), written.facts.starts_in
    if not (port := int(objects.annotations_of(workload.pod).get(REPLAYED_PORT, 0))):
        if starts_in is not None:
            main = next(pair for pair in pairs if pair[0]["name"] == main_container(written.pod).name)
            act_out_start(workload, *main, starts_in)
        return
    server, real = next((pair for pair in pairs if port in ports_of(pair[0])), pairs[-1])
    is_probed = server.keys() & {"readinessProbe", "startupProbe"}
    if not is_probed and not any(_probes_port(container, port, workload) for container in workload.containers):
        hook = sleeps_in(dig(real, "lifecycle", "postStart"), real)
        if not hook.are_all or hook.seconds >= (LISTENS_AFTER if starts_in is None else max(starts_in, 1)):
            server["readinessProbe"] = {"tcpSocket": {"port": port}, "periodSeconds": 1}
            if starts_in is None or not hook.are_all:
                why = f"Only the postStart hook of the container {real['name']} keeps requests away until it listens"
                doubt(workload, f"{why}, and that hook needs its real image. {LOAD_IT}")
        elif starts_in is None:
            server["command"].append(f"--listens-after={LISTENS_AFTER}")
    if starts_in is not None:
        act_out_start(workload, server, real, starts_in)
    act_out_stop(workload, server, written)
    called = _loopback_ports(real, original, everything)
    is_declared = any(found.get("containerPort") == port for found in real.get("ports", ()))
    is_known = is_declared or _probes_port(real, port, original)
    _doubt_hook(workload, real)
    for other, real_other in pairs:
        if other is server or other not in workload.pod["spec"]["containers"]:
            continue  # a native sidecar stops only after the others
        stops_early = sleeps_in(dig(real_other, "lifecycle", "preStop"), real_other).at_first < ENOUGH_SECONDS
        if _TELEMETRY.search(other["name"]):
            continue
        names = {found.get("containerPort"): found.get("name", "") for found in other.get("ports", ())}
        ports = [number for number in ports_of(other) if not _TELEMETRY.search(names.get(number, ""))]
        if behind := [number for number in ports if number in called]:
            server["command"].append(f"--calls=127.0.0.1:{behind[0]}")
            act_out_stop(workload, other, written)
            _doubt_hook(workload, real_other)
        elif stops_early and not is_known:
            why = f"The manifests do not say whether the container {real['name']} or {other['name']} serves port {port}"
            doubt(workload, f"{why}. List that port under the ports of the container that does.")
        elif stops_early and set(ports) - _exposed(original, everything):
            doubt(
                workload,
                f"The manifests do not say whether the container {real['name']} passes requests on to "
                f"{other['name']}, which stops without a pause. {LOAD_IT}",
            )


def _doubt_hook(workload: Manifest, container: Json) -> None:
    sleeps = sleeps_in(dig(container, "lifecycle", "preStop"), container)
    if not sleeps.are_all and sleeps.at_first < ENOUGH_SECONDS:
        doubt(workload, f"The preStop hook of the container {container['name']} needs its real image. {LOAD_IT}")


def _probes_port(container: Json, port: int, workload: Manifest) -> bool:
    probes = (dig(container, key) for key in ("readinessProbe", "startupProbe"))
    handlers = (probe[kind] for probe in probes for kind in ("httpGet", "grpc", "tcpSocket") if kind in probe)
    return any(Pod(workload.pod).port_number(handler["port"]) == port for handler in handlers)


def _exposed(workload: Manifest, everything: Collection[Manifest]) -> set[int | None]:
    """Return the pod's ports that have callers of their own, through a Service."""
    services = (found for found in everything if found.kind == "Service" and selects(found, workload))
    targets = (port.get("targetPort") or port["port"] for found in services for port in found.spec.get("ports", ()))
    return set(map(Pod(workload.pod).port_number, targets))


def _loopback_ports(container: Json, workload: Manifest, everything: Collection[Manifest]) -> set[int]:
    """Return the ports of its own pod that a container's arguments, variables or mounted ConfigMaps name."""
    mounted = {mount["name"] for mount in container.get("volumeMounts", ())}
    volumes = (volume for volume in workload.pod["spec"].get("volumes", ()) if volume["name"] in mounted)
    wanted = {f"ConfigMap/{workload.namespace}/{dig(volume, 'configMap').get('name')}" for volume in volumes}
    texts = [container.get(key) for key in ("command", "args", "env")]
    texts += [found.content.get("data") for found in everything if found.identity in wanted]
    return set(map(int, _LOOPBACK.findall(json.dumps(texts, default=str))))
