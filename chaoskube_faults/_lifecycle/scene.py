"""A run's temporary workloads. A record of their own owns them, so that they go when the run does."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from chaoskube_faults._cluster import ApiError, Json, Query, kube, objects, record, wait_until
from chaoskube_faults._cluster.discovery import find_kind
from chaoskube_faults._cluster.permissions import needs
from chaoskube_faults._inputs import Refused
from chaoskube_faults._manifests import read_manifests

from . import FaultError, guards
from .ending import Ending
from .owner import OURS, TO_KEEP_RECORDS, Owner, reference_to, who_am_i
from .plan import Objection
from .proxy_objects import locked_down

if TYPE_CHECKING:
    from .context import Context

SHIPPED = Path(__file__).parent.parent / "_experiments"
SCENE_LABEL = "chaoskube-faults/run"
CANARY_LABELS = {"app": "chaoskube-canary"}
TO_SET_SCENES = TO_KEEP_RECORDS | needs("cluster", "update", kube.CLUSTER_ROLES, sub="finalizers")
TO_SET_SCENES |= needs("cluster", "get", kube.NAMESPACES)


def load_manifests(names: Sequence[str], folders: list[Path], configuration: Json) -> list[Json]:
    """Each is looked for beside the experiment, in the working folder, then among the shipped experiments."""
    found = []
    for name in names:
        places = [folder / Path(name).expanduser() for folder in (*folders, Path.cwd(), SHIPPED)]
        if not (path := next((place for place in places if place.exists()), None)):
            raise Refused(f"The manifests {name} are neither beside the experiment nor in {Path.cwd()}")
        found += [_filled(item, configuration, path) for item in read_manifests(path)]
    return found


def _filled(item: Json, configuration: Json, path: Path) -> Json:
    """Only `${name}` is replaced, so a script's `$name` and `$$` stay as they are."""

    def fill(value: object) -> object:
        if isinstance(value, dict):
            return {key: fill(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [fill(inner) for inner in value]
        if not isinstance(value, str):
            return value
        for key in configuration:
            if value == f"${{{key}}}":
                return configuration[key]
            value = value.replace(f"${{{key}}}", str(configuration[key]))
        return value

    filled: Json = {key: fill(value) for key, value in item.items()}
    if "${" in (names := f"{filled['metadata'].get('namespace', '')}/{objects.name_of(filled)}"):
        raise Refused(f"{path}: a variable in {names} is not set in the experiment's configuration")
    return filled


def objections_to(ctx: "Context", manifests: list[Json], ns: str) -> list[Objection]:
    """An object that exists is never adopted: removing it afterwards would destroy the user's."""
    made = {objects.name_of(item) for item in manifests if item["kind"] == "Namespace"}
    namespaces = set()
    for manifest in manifests:
        served = find_kind(ctx.api, manifest)
        where = manifest["metadata"].get("namespace", ns) if served.namespaced else None
        namespaces |= {where} if where else set()
        existing = ctx.api.find(served.resource.at(where, objects.name_of(manifest)))
        if existing := existing or _old_claim(ctx, manifest, where):
            raise Refused(
                f"{objects.title_of(existing)} exists already{f' in {where}' if where else ''}, so the experiment "
                "cannot create it. To run against what exists, leave the manifests out: --var manifests="
            )
    return [objection for name in sorted(namespaces - made) for objection in guards.of_place(ctx, name)]


def _claim_templates(manifest: Json) -> list[Json]:
    return (manifest["kind"] == "StatefulSet" and manifest.get("spec", {}).get("volumeClaimTemplates")) or []


def _old_claim(ctx: "Context", manifest: Json, ns: str | None) -> Json | None:
    """A StatefulSet adopts the claims that bear its name."""
    stems = {f"{objects.name_of(template)}-{objects.name_of(manifest)}" for template in _claim_templates(manifest)}
    claims = Query(kube.CLAIMS, ns).list(ctx.api) if stems else ()
    return next((claim for claim in claims if objects.name_of(claim).rpartition("-")[0] in stems), None)


def canary_pod(name: str, container: Json, **spec: object) -> Json:
    """A pod that passes the `restricted` Pod Security level, and that no Service of the user's selects."""
    container = {"name": "canary", "securityContext": locked_down(65532), **container}
    fixed = {"containers": [container], "automountServiceAccountToken": False, "terminationGracePeriodSeconds": 1}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": CANARY_LABELS},
        "spec": fixed | spec,
    }


class Scene:
    def __init__(self, ctx: "Context") -> None:
        self._ctx = ctx
        self._residue: list[str] | None = None
        written = record.Record(
            name=record.scene_name(ctx.session.id),
            action="create_workloads",
            summary="the experiment's temporary objects",
            run=ctx.session.id,
            started_by=who_am_i(),
        )
        self._owner = Owner(ctx, written, lambda: {"left": 0, "hits": None, "counting": False})
        self._created: Json | None = None

    @classmethod
    def of(cls, ctx: "Context") -> "Scene":
        with ctx.session.lock:
            scene = ctx.session.scene = ctx.session.scene or cls(ctx)
            scene._created = scene._created or scene._owner.create()
            return scene

    def add(self, manifests: list[Json], ns: str) -> list[str]:
        assert self._created
        api, titles = self._ctx.api, []
        for manifest in sorted(manifests, key=lambda manifest: manifest["kind"] != "Namespace"):
            served = find_kind(api, manifest)
            metadata = manifest["metadata"] | {
                "namespace": manifest["metadata"].get("namespace", ns) if served.namespaced else None,
                "labels": objects.labels_of(manifest) | OURS | {SCENE_LABEL: self._ctx.session.id},
                "ownerReferences": [reference_to(self._created) | {"blockOwnerDeletion": True}],
            }
            body = manifest | {"metadata": metadata}
            if _claim_templates(manifest):  # by default its claims and their disks would stay
                body["spec"] = body["spec"] | {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}
            try:
                api.create(served.resource, body, timeout=60, fieldValidation="Strict")
            except ApiError as error:
                raise FaultError(f"Cannot create {objects.title_of(manifest)}: {error}") from error
            if manifest["kind"] == "Namespace":  # a pod is refused until its service account exists
                wait_until(api, Query(kube.SERVICE_ACCOUNTS, objects.name_of(manifest)), bool, 30)
            titles.append(objects.title_of(manifest))
        return titles

    def remove(self) -> list[str]:
        if self._residue is None:
            owner = {"metadata": {"name": self._owner.record.name, "annotations": self._owner.record.annotation}}
            self._residue = Ending(self._ctx.api, owner, self._ctx.settings.undo_timeout).undo()
            self._owner.silence()
        return self._residue
