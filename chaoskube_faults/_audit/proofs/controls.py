"""A sound and a weak workload of stand-ins. They roll out beside real programs, and so check the measurement."""

from chaoskube_faults._incidents.shared_steps.replay import CONTROLS, REGISTRY, SOUND_CONTROL, WEAK_CONTROL
from chaoskube_faults._kube import Json
from chaoskube_faults._sources import Manifest

IMAGE = f"{REGISTRY}/control:1"
_PORT = 8080
_PAUSE = 4  # shorter than that of a fix, so that late routing hurts the control first


def manifests() -> list[Manifest]:
    pausing = {"lifecycle": {"preStop": {"sleep": {"seconds": _PAUSE}}}}
    items = [*_server(SOUND_CONTROL, pausing), *_server(WEAK_CONTROL, {})]
    return [Manifest(item, "the twin") for item in items]


def _server(name: str, fields: Json) -> list[Json]:
    labels, metadata = {"app": name}, {"name": name, "namespace": CONTROLS}
    container = {"name": "server", "image": IMAGE, "readinessProbe": {"tcpSocket": {"port": _PORT}}} | fields
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    rolling = {"replicas": 2, "selector": {"matchLabels": labels}, "template": template}
    serving = {"selector": labels, "ports": [{"port": _PORT}]}
    return [
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": rolling},
        {"apiVersion": "v1", "kind": "Service", "metadata": dict(metadata), "spec": serving},
    ]
