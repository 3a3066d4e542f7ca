"""Provisions volumes. Like a CSI driver's provisioner, it acts only on claims that are annotated for it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from chaoskube_faults._kube import Api, ApiError, Json, Query, View, kube, objects, tolerating
from chaoskube_faults._sandbox.isolation.machine import Machine

NAME = "sandbox.test/folders"
CSI_DRIVER = "disks.sandbox.test"
FOLDER = "/run/sandbox/volumes"  # all nodes share it, like network storage


@contextmanager
def provisioning(api: Api, machine: Machine) -> Iterator[None]:
    default = {"storageclass.kubernetes.io/is-default-class": "true"}
    for name, provisioner, mode, annotations in [
        ("sandbox", NAME, "Immediate", default),
        ("sandbox-late", NAME, "WaitForFirstConsumer", {}),
        ("sandbox-csi", CSI_DRIVER, "Immediate", {}),
    ]:
        fields = {"provisioner": provisioner, "volumeBindingMode": mode}
        api.create(kube.STORAGE_CLASSES, {"metadata": {"name": name, "annotations": annotations}, **fields})
    stopped = threading.Event()

    def work(view: View) -> None:
        for lists in view.states(float("inf")):
            if stopped.is_set():
                return
            with suppress(ApiError, OSError):  # tried again at the next tick
                _reconcile(api, machine, *lists)

    with View(api, Query(kube.CLAIMS), Query(kube.VOLUMES), Query(kube.ATTACHMENTS)) as view:
        threading.Thread(target=work, args=(view,), daemon=True).start()
        try:
            yield
        finally:
            stopped.set()


def _reconcile(api: Api, machine: Machine, claims: list[Json], volumes: list[Json], attachments: list[Json]) -> None:
    existing = set(map(objects.name_of, volumes))
    for claim in claims:
        name = f"pvc-{claim['metadata']['uid']}"
        provisioner = objects.annotations_of(claim).get("volume.kubernetes.io/storage-provisioner", "")
        if provisioner in (NAME, CSI_DRIVER) and name not in existing and not claim["spec"].get("volumeName"):
            machine.run("busybox", "mkdir", "-p", "-m777", f"{FOLDER}/{name}")
            with tolerating(409):
                api.create(kube.VOLUMES, _volume(name, claim, provisioner))
    attached = {item["spec"]["source"].get("persistentVolumeName") for item in attachments}
    for volume in volumes:
        ours = objects.annotations_of(volume).get("pv.kubernetes.io/provisioned-by") in (NAME, CSI_DRIVER)
        released = volume["status"].get("phase") == "Released" and not objects.is_terminating(volume)
        if (
            ours
            and released
            and objects.name_of(volume) not in attached
            and volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
        ):
            machine.run("busybox", "rm", "-rf", f"{FOLDER}/{objects.name_of(volume)}")
            api.delete(kube.VOLUMES.at(name=objects.name_of(volume)))


def _volume(name: str, claim: Json, provisioner: str) -> Json:
    source: Json = {"hostPath": {"path": f"{FOLDER}/{name}", "type": "Directory"}}
    if provisioner == CSI_DRIVER:
        source = {"csi": {"driver": CSI_DRIVER, "volumeHandle": name}}
    return {
        "metadata": {"name": name, "annotations": {"pv.kubernetes.io/provisioned-by": provisioner}},
        "spec": {
            "capacity": claim["spec"]["resources"]["requests"],
            "accessModes": claim["spec"]["accessModes"],
            "storageClassName": claim["spec"]["storageClassName"],
            "persistentVolumeReclaimPolicy": "Delete",
            "claimRef": {key: claim["metadata"][key] for key in ("namespace", "name", "uid")},
            **source,
        },
    }
