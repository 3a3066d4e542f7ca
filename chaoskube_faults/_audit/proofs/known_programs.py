"""Tells which workloads run only the sandbox's own programs, provided that the user gave no image. It is pure."""

from chaoskube_faults._incidents.shared_steps.replay import REGISTRY
from chaoskube_faults._inputs.images import STOCK_PROXY_IMAGE, Image
from chaoskube_faults._kube.model import Container, Workload
from chaoskube_faults._sources.manifest import dig

_OWN_SERVERS = (f"{REGISTRY}/web:1", f"{REGISTRY}/large:1")  # built into the sandbox; they serve one fixed page
# With any other field, such as a command or a variable, the image may run something else.
_OF_A_PLAIN_SERVER = {
    *("name", "image", "imagePullPolicy", "ports", "resources", "securityContext", "volumeMounts", "lifecycle"),
    *("readinessProbe", "livenessProbe", "startupProbe"),
}


def runs_on_stand_ins(workload: Workload) -> bool:
    try:
        images = [Image.parse(container.image) for container in workload.pod.all_containers]
    except ValueError:
        return False
    proxy = Image.parse(STOCK_PROXY_IMAGE).repository
    return all(image.registry != REGISTRY and image.repository != proxy for image in images)


def runs_own_servers(workload: Workload) -> bool:
    def is_plain(container: Container) -> bool:
        handlers = [*dig(container.raw, "lifecycle").values(), *container.raw.values()]
        executes = any(isinstance(handler, dict) and "exec" in handler for handler in handlers)
        return container.image in _OWN_SERVERS and container.raw.keys() <= _OF_A_PLAIN_SERVER and not executes

    mounts_only_claims = all("persistentVolumeClaim" in volume for volume in workload.pod.volumes)
    is_apart = not (workload.callers or workload.needs or workload.pod.spec.get("imagePullSecrets"))
    return mounts_only_claims and is_apart and all(map(is_plain, workload.pod.all_containers))


def runs_known_programs(workload: Workload) -> bool:
    return runs_on_stand_ins(workload) or runs_own_servers(workload)
