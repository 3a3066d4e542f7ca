"""The objects that manifests name and do not define, because something else makes them in their real cluster."""

from collections.abc import Iterator
from typing import NamedTuple

from chaoskube_faults._kube import Json
from chaoskube_faults._kube.model import workload_of
from chaoskube_faults._sandbox.storage import provisioner
from chaoskube_faults._sources.manifest import Manifest, dig, of_kind

STORAGE_CLASS = "StorageClass.storage.k8s.io"
_PLACEHOLDER = "placeholder"
_FILE = "the sandbox"
_CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}


class _Reference(NamedTuple):
    kind: str
    name: str
    keys: list[str]


def missing_objects(users: list[Manifest], manifests: list[Manifest]) -> list[Manifest]:
    """What `users` need, and none of `manifests` defines."""
    defined = {manifest.identity for manifest in manifests}
    # A class with volumes of its own needs no provisioner.
    classes = (volume.spec.get("storageClassName") for volume in of_kind(manifests, "PersistentVolume"))
    defined |= {f"{STORAGE_CLASS}/default/{name}" for name in classes}
    missing: dict[str, Manifest] = {}
    for user in users:
        for needed in _needs(user):
            if needed.identity not in defined:
                earlier = missing.setdefault(needed.identity, needed).content
                for field in earlier.keys() & needed.content.keys() & {"data", "stringData"}:
                    earlier[field] |= needed.content[field]
    return list(missing.values())


def adopt_storage_classes(manifests: list[Manifest]) -> list[str]:
    """A cloud's provisioner does not run here. The binding mode stays, since experiments depend on it."""
    adopted = []
    for storage_class in of_kind(manifests, STORAGE_CLASS):
        if storage_class.content.get("provisioner") not in (
            "kubernetes.io/no-provisioner",
            provisioner.NAME,
            provisioner.CSI_DRIVER,
        ):
            storage_class.content["provisioner"] = provisioner.NAME
            storage_class.content.pop("allowedTopologies", None)
            adopted.append(storage_class.name)
    return adopted


def _needs(user: Manifest) -> Iterator[Manifest]:
    spec, ns = dig(user.pod, "spec"), user.namespace
    for claim in _claims(user):
        if name := claim.get("storageClassName"):
            yield _object("storage.k8s.io/v1", "StorageClass", name, provisioner=provisioner.NAME)
    if (name := spec.get("priorityClassName")) and not name.startswith("system-"):
        yield _object("scheduling.k8s.io/v1", "PriorityClass", name, value=spec.get("priority", 0))
    if name := spec.get("runtimeClassName"):
        yield _object("node.k8s.io/v1", "RuntimeClass", name, handler="runc")
    if name := spec.get("serviceAccountName") or spec.get("serviceAccount"):
        yield _object("v1", "ServiceAccount", name, ns)
    for secret in spec.get("imagePullSecrets", ()):
        if name := secret.get("name"):
            no_logins = {".dockerconfigjson": '{"auths": {}}'}
            yield _object("v1", "Secret", name, ns, type="kubernetes.io/dockerconfigjson", stringData=no_logins)
    own_claims = {dig(template, "metadata").get("name") for template in _claim_templates(user)}
    for volume in spec.get("volumes", ()):
        if (name := dig(volume, "persistentVolumeClaim").get("claimName")) and volume.get("name") not in own_claims:
            yield _object("v1", "PersistentVolumeClaim", name, ns, spec=_CLAIM)
    for kind, name, keys in _references(user):
        field = "stringData" if kind == "Secret" else "data"
        yield _object("v1", kind, name, ns, **{field: dict.fromkeys(keys, _PLACEHOLDER)})


def _claim_templates(user: Manifest) -> list[Json]:
    return workload.claim_templates if (workload := workload_of(user.content)) else []


def _claims(user: Manifest) -> list[Json]:
    if user.kind == "PersistentVolumeClaim":
        return [user.spec]
    ephemeral = [dig(volume, "ephemeral", "volumeClaimTemplate") for volume in dig(user.pod, "spec").get("volumes", ())]
    return [dig(template, "spec") for template in _claim_templates(user) + ephemeral]


def _references(user: Manifest) -> Iterator[_Reference]:
    volumes = dig(user.pod, "spec").get("volumes", [])
    sources = [*volumes, *(source for volume in volumes for source in dig(volume, "projected").get("sources", ()))]
    for container in user.containers:
        sources += container.get("envFrom", ())
        sources += [dig(variable, "valueFrom") for variable in container.get("env", ())]
    for source in sources:
        for kind, prefix in [("Secret", "secret"), ("ConfigMap", "configMap")]:
            for reference in (dig(source, prefix + suffix) for suffix in ("", "Ref", "KeyRef")):
                if (name := reference.get("name") or reference.get("secretName")) and not reference.get("optional"):
                    keys = [item["key"] for item in [reference, *reference.get("items", ())] if "key" in item]
                    yield _Reference(kind, name, keys)


def _object(api_version: str, kind: str, name: str, ns: str | None = None, **fields: object) -> Manifest:
    metadata = {"name": name, "namespace": ns}
    return Manifest({"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}, _FILE)
