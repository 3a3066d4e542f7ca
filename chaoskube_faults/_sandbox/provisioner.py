"""A small external provisioner. Like a CSI driver's, it acts only on claims that the controller annotated for it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from chaoskube_faults._cluster import Api, ApiError, Json, Query, View, kube, objects, tolerating

from .machine import Machine

NAME = "sandbox.test/folders"
_FOLDER = "/run/sandbox/volumes"  # all nodes share it, like network storage


@contextmanager
def provisioning(api: Api, machine: Machine) -> Iterator[None]:
    default = {"storageclass.kubernetes.io/is-default-class": "true"}
    for name, mode, annotations in [("sandbox", "Immediate", default), ("sandbox-late", "WaitForFirstConsumer", {})]:
        metadata = {"name": name, "annotations": annotations}
        api.create(kube.STORAGE_CLASSES, {"metadata": metadata, "provisioner": NAME, "volumeBindingMode": mode})
    stopped = threading.Event()

    def work(view: View) -> None:
        for claims, volumes in view.states(float("inf")):
            if stopped.is_set():
                return
            with suppress(ApiError, OSError):  # tried again at the next tick
                _reconcile(api, machine, claims, volumes)

    with View(api, Query(kube.CLAIMS), Query(kube.VOLUMES)) as view:
        threading.Thread(target=work, args=(view,), daemon=True).start()
        try:
            yield
        finally:
            stopped.set()


def _reconcile(api: Api, machine: Machine, claims: list[Json], volumes: list[Json]) -> None:
    existing = set(map(objects.name_of, volumes))
    for claim in claims:
        name = f"pvc-{claim['metadata']['uid']}"
        wanted = objects.annotations_of(claim).get("volume.kubernetes.io/storage-provisioner") == NAME
        if wanted and name not in existing and not claim["spec"].get("volumeName"):
            machine.run("busybox", "mkdir", "-p", "-m777", f"{_FOLDER}/{name}")
            with tolerating(409):
                api.create(kube.VOLUMES, _volume(name, claim))
    for volume in volumes:
        ours = objects.annotations_of(volume).get("pv.kubernetes.io/provisioned-by") == NAME
        released = volume["status"].get("phase") == "Released" and not objects.is_terminating(volume)
        if ours and released and volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete":
            machine.run("busybox", "rm", "-rf", f"{_FOLDER}/{objects.name_of(volume)}")
            api.delete(kube.VOLUMES.at(name=objects.name_of(volume)))


def _volume(name: str, claim: Json) -> Json:
    return {
        "metadata": {"name": name, "annotations": {"pv.kubernetes.io/provisioned-by": NAME}},
        "spec": {
            "capacity": claim["spec"]["resources"]["requests"],
            "accessModes": claim["spec"]["accessModes"],
            "storageClassName": claim["spec"]["storageClassName"],
            "persistentVolumeReclaimPolicy": "Delete",
            "claimRef": {key: claim["metadata"][key] for key in ("namespace", "name", "uid")},
            "hostPath": {"path": f"{_FOLDER}/{name}", "type": "Directory"},
        },
    }
