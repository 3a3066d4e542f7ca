"""Reads storage classes, and tells whose provisioning can be delayed."""

from chaoskube_faults._inputs import Missing, Refused, suggestion
from chaoskube_faults._kube import Api, Json, Query, kube, objects

# These in-tree names are served by a CSI driver, which waits for the controller's annotation like any other.
_MIGRATED = ("aws-ebs", "gce-pd", "azure-disk", "azure-file", "cinder", "vsphere-volume", "portworx-volume")
_DEFAULT = "storageclass.kubernetes.io/is-default-class"
OWN_VOLUMES = (
    "Give each replica a volume of its own, as a StatefulSet with volumeClaimTemplates, or give the claim "
    "accessModes: [ReadWriteMany] on a class that offers it."
)


def storage_classes(api: Api, name: str | None = None) -> list[Json]:
    found = Query(kube.STORAGE_CLASSES).list(api)
    if name and name not in map(objects.name_of, found):
        raise Missing(f"The storage class {name!r} does not exist{suggestion(name, map(objects.name_of, found))}")
    return [item for item in found if name in (None, objects.name_of(item))]


def class_of(api: Api, claim_spec: Json) -> Json | None:
    return class_among(storage_classes(api, claim_spec.get("storageClassName") or None), claim_spec)


def class_among(classes: list[Json], claim_spec: Json) -> Json | None:
    if (name := claim_spec.get("storageClassName")) is not None:
        return next((item for item in classes if objects.name_of(item) == name), None)
    defaults = [item for item in classes if objects.annotations_of(item).get(_DEFAULT) == "true"]
    return max(defaults, key=objects.created_at, default=None)


def is_retained(storage_class: Json | None) -> bool:
    return bool(storage_class and storage_class.get("reclaimPolicy") == "Retain")


def refuse_if_retained(storage_class: Json | None) -> None:
    if storage_class and is_retained(storage_class):
        raise Refused(
            f"A test volume cannot be created in the storage class {objects.name_of(storage_class)}: it has "
            "reclaimPolicy: Retain, so the volume would stay behind after the run. Choose a workload whose storage "
            "class has reclaimPolicy: Delete."
        )


def why_unholdable(storage_class: Json) -> str | None:
    provisioner = storage_class["provisioner"]
    if not provisioner.startswith("kubernetes.io/") or provisioner.endswith(_MIGRATED):
        return None
    return (
        f"Volumes of the storage class {objects.name_of(storage_class)} cannot be delayed, because its provisioner "
        f"{provisioner} is built into Kubernetes. Only external provisioners, such as CSI drivers, can be."
    )
