"""Makes containers run the stand-in. Only what names a program of the real image changes, and every timing stays."""

import base64
from collections.abc import Iterator, Mapping

from chaoskube_faults._inputs.images import Image
from chaoskube_faults._kube import Json, objects
from chaoskube_faults._sources.manifest import WEBHOOK_KINDS, Manifest, dig, of_kind

from .building import BUSYBOX, SERVE
from .hooks import sleeps_in

ANNOTATION = "chaoskube-faults/stand-ins"
_FOR_GOOD = 86400
_PROBES = ("startupProbe", "readinessProbe", "livenessProbe")


def stand_in(manifests: list[Manifest], digests: Mapping[str, str]) -> None:
    """Rewrite the containers whose image is in `digests`, which has the stand-in's digest for each."""
    services = list(of_kind(manifests, "Service"))
    for workload in manifests:
        if replaced := [container for container in workload.containers if container["image"] in digests]:
            annotations = workload.pod.setdefault("metadata", {}).setdefault("annotations", {})
            annotations[ANNOTATION] = ",".join(dict.fromkeys(container["image"] for container in replaced))
            ports = _ports(workload, replaced, [service for service in services if selects(service, workload)])
            for container in replaced:
                _rewrite(container, ports.get(container["name"]), digests[container["image"]])


def service_hosts(manifests: list[Manifest]) -> list[str]:
    """Return the names by which the API server calls the webhooks' servers."""
    services = (dig(config, "service") for config in _client_configs(manifests))
    return sorted({f"{service.get('name')}.{service.get('namespace')}.svc" for service in services if service})


def trust_webhooks(manifests: list[Manifest], authority_pem: str) -> list[str]:
    """Let the API server call the stand-ins that serve webhooks, and return their Services."""
    served = []
    for config in _client_configs(manifests):
        if is_served_by_stand_ins(dig(config, "service"), manifests):
            config["caBundle"] = base64.b64encode(authority_pem.encode()).decode()
            served.append(f"service/{config['service']['name']}")
    return served


def is_stand_in(container: Json) -> bool:
    return next(iter(container.get("command", ())), None) in (SERVE, BUSYBOX)


def ports_of(stand_in: Json) -> list[int]:
    return [int(word) for word in stand_in["command"] if word.isdecimal()]


def servers_of(reference: Json, manifests: list[Manifest]) -> list[Manifest]:
    """Return the workloads behind a webhook's or an API's Service."""
    identity = f"Service/{reference.get('namespace')}/{reference.get('name')}"
    services = [service for service in of_kind(manifests, "Service") if service.identity == identity]
    return [workload for service in services for workload in manifests if selects(service, workload)]


def is_served_by_stand_ins(reference: Json, manifests: list[Manifest]) -> bool:
    containers = (container for workload in servers_of(reference, manifests) for container in workload.containers)
    return any(SERVE in container.get("command", ()) for container in containers)


def _client_configs(manifests: list[Manifest]) -> Iterator[Json]:
    for configuration in of_kind(manifests, *WEBHOOK_KINDS):
        yield from (webhook["clientConfig"] for webhook in configuration.content.get("webhooks", ()))


def selects(service: Manifest, workload: Manifest) -> bool:
    selector = dig(service.spec, "selector")
    matches = selector.items() <= objects.labels_of(workload.pod).items()
    return bool(selector) and matches and service.namespace == workload.namespace


def _keeps_running(workload: Manifest, container: Json) -> bool:
    spec = workload.pod["spec"]
    if container in spec.get("initContainers", ()):
        return container.get("restartPolicy") == "Always"
    if spec.get("restartPolicy", "Always") == "Always":
        return True
    return workload.kind == "Pod" and bool(container.keys() & {"ports", *_PROBES})


def _ports(workload: Manifest, replaced: list[Json], services: list[Manifest]) -> dict[str, list[int]]:
    """Return the ports of each stand-in that keeps running. A pod has one network, so each port has one owner."""
    running = [container for container in workload.containers if _keeps_running(workload, container)]
    real = [container for container in running if container not in replaced]
    ours = [container for container in running if container in replaced]
    claims = [(container, _tcp(container.get("ports", ()), "containerPort")) for container in real + ours]
    claims += [(container, _probed(container)) for container in real + ours]
    if ours and not real:  # otherwise a port that nobody declares may be the real server's
        likeliest = max(
            ours,
            key=lambda one: (
                "readinessProbe" in one,
                bool(dig(one, "lifecycle", "preStop")),
                one in workload.pod["spec"]["containers"],
            ),
        )
        claims += [(likeliest, _tcp(service.spec.get("ports", ()), "targetPort", "port")) for service in services]
    owners: dict[int, str] = {}
    for container, ports in claims:
        for port in ports:
            owners.setdefault(port, container["name"])
    return {container["name"]: [port for port in owners if owners[port] == container["name"]] for container in ours}


def _tcp(entries: list[Json], key: str, fallback: str = "") -> list[int]:
    ports = (entry.get(key) or entry.get(fallback) for entry in entries if entry.get("protocol", "TCP") == "TCP")
    return [port for port in ports if isinstance(port, int)]  # a name stands for a declared port


def _probed(container: Json) -> list[int]:
    handlers = [dig(container, probe) for probe in _PROBES] + _hooks(container)
    return _tcp([dig(handler, kind) for handler in handlers for kind in ("httpGet", "tcpSocket", "grpc")], "port")


def _hooks(container: Json) -> list[Json]:
    return [dig(container, "lifecycle", hook) for hook in ("postStart", "preStop")]


def _rewrite(container: Json, ports: list[int] | None, digest: str) -> None:
    container["command"] = [BUSYBOX, "true"] if ports is None else [SERVE, *map(str, ports)]
    container.pop("args", None)
    if Image.parse(container["image"]).digest:  # no other content can have the real one
        container["image"] = f"{container['image'].partition('@')[0]}@{digest}"
    for probe in _PROBES:
        if action := dig(container, probe, "exec"):
            action["command"] = [BUSYBOX, "true"]
    for hook in _hooks(container):
        if action := dig(hook, "exec"):
            action["command"] = [BUSYBOX, "sleep", f"{min(sleeps_in(hook, container).seconds, _FOR_GOOD):g}"]
