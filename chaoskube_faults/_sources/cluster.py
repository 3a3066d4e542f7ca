"""Reads workloads, and the objects around them, from a cluster. It only lists, and never a Secret or a ConfigMap."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from chaoskube_faults._inputs import Refused, suggestion
from chaoskube_faults._kube import Api, ApiError, Json, Query, Resource, kube, log, objects
from chaoskube_faults._kube.discovery import Served
from chaoskube_faults._kube.model import KINDS, workload_of
from chaoskube_faults._kube.model.application import ACROSS_THE_CLUSTER, IN_A_NAMESPACE
from chaoskube_faults._kube.model.nodes import ZONE
from chaoskube_faults._kube.model.zones import note_zones

from . import pod_makers
from .exports import as_written
from .manifest import Manifest, Omission, Reading

_WORKLOADS = [kind.resource for kind in KINDS.values() if kind.is_built_in]
_MAY_BE_BARE = (kube.PODS, kube.REPLICA_SETS, kube.REPLICATION_CONTROLLERS)
_BESIDE_THEM = [resource for resource in IN_A_NAMESPACE if "." not in resource.group]
_MODELLED = [*(kind.resource for kind in KINDS.values()), *IN_A_NAMESPACE]
_CUSTOM_KINDS = pod_makers.CUSTOM_KINDS | {f"{one.kind}.{one.group}" for one in _MODELLED if "." in one.group}
_FILE = "the cluster"


def read_cluster(api: Api, namespaces: Sequence[str], is_system: Callable[[str], bool]) -> Reading:
    """Read the objects in `namespaces`. If none is given, read all but the system's namespaces and our own."""
    lister = _Lister(api)
    items = lister.items(ACROSS_THE_CLUSTER, None)
    known = [objects.name_of(item) for item in items if item["kind"] == kube.NAMESPACES.kind]
    if absent := [ns for ns in namespaces if known and ns not in known]:
        raise Refused(f"The namespace {absent[0]!r} does not exist{suggestion(absent[0], known)}")
    custom = [served.resource for served in lister.custom_kinds() if served.namespaced or not namespaces]
    for ns in dict.fromkeys(namespaces or [""]):
        for item in lister.items([*_WORKLOADS, *_BESIDE_THEM, *custom], ns):
            own = item["metadata"].get("namespace", "")
            if ns or not (is_system(own) or own.startswith(objects.MANAGER)):
                items.append(item)
    manifests, unlisted_owners = _without_parts([Manifest(item, _FILE) for item in items])
    notes = [] if namespaces else ["System namespaces are left out. To audit one, name it with -n."]
    room, unknown = _nodes_and_quotas(api, namespaces)
    _note_where_pods_are(items, [node.content for node in room if node.kind == kube.NODES.kind])
    manifests = as_written(Reading(manifests)).manifests + room
    return Reading(manifests, omissions=lister.omissions + unlisted_owners, notes=notes + unknown)


def _note_where_pods_are(items: list[Json], nodes: list[Json]) -> None:
    zone_of = {objects.name_of(node): objects.labels_of(node).get(ZONE) for node in nodes}
    by_uid = {item["metadata"]["uid"]: item for item in items}
    zones: dict[str, Counter[str]] = defaultdict(Counter)
    for item in (item for item in items if item["kind"] == "Pod" and item["status"].get("phase") == "Running"):
        if not objects.is_terminating(item) and (zone := zone_of.get(item["spec"].get("nodeName", ""))):
            while (owner := objects.controller_of(item)) and owner["uid"] in by_uid:
                zones[owner["uid"]][zone] += 1
                item = by_uid[owner["uid"]]
    for uid, pods in zones.items():
        if workload := workload_of(by_uid[uid]):
            note_zones(workload, pods)


def _nodes_and_quotas(api: Api, namespaces: Sequence[str]) -> tuple[list[Manifest], list[str]]:
    """Read them as they are now. Where a role may not list them, return what is assumed instead."""
    nodes, quotas = _Lister(api), _Lister(api)
    items = nodes.items([kube.NODES], None)
    items += [item for ns in dict.fromkeys(namespaces or [""]) for item in quotas.items([kube.QUOTAS], ns)]
    assumed = {
        nodes: "Nodes could not be listed, so each finding assumes that there are as many as it needs.",
        quotas: "ResourceQuotas could not be listed, so each finding assumes that they leave room for its pods.",
    }
    return [Manifest(item, _FILE) for item in items], [note for lister, note in assumed.items() if lister.omissions]


class _Lister:
    """Lists what it can, and keeps an omission for each kind that it cannot."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self.omissions: list[Omission] = []

    def items(self, resources: Sequence[Resource], ns: str | None) -> list[Json]:
        items = []
        for resource in resources:
            with self._noting(f"{resource.plural}.{resource.group}".rstrip("."), ns):
                query = Query(resource, ns, keep=_slim)
                items += [item | {"apiVersion": resource.api_version} for item in query.list(self._api)]
        return items

    def custom_kinds(self) -> Iterable[Served]:
        """Find the operators' kinds that the cluster serves, each in the first version that has it."""
        wanted, found = {kind.partition(".")[2] for kind in _CUSTOM_KINDS}, {}
        groups = []
        with self._noting("apis", None):
            groups = [group for group in self._api.get("/apis")["groups"] if group["name"] in wanted]
        for group in groups:
            for version in (version["groupVersion"] for version in group["versions"]):
                with self._noting(version, None):
                    for entry in self._api.get(f"/apis/{version}")["resources"]:
                        kind = f"{entry['kind']}.{group['name']}"
                        if kind in _CUSTOM_KINDS and kind not in found and "/" not in entry["name"]:
                            found[kind] = Served(Resource(version, entry["name"], entry["kind"]), entry["namespaced"])
        return found.values()

    @contextmanager
    def _noting(self, name: str, ns: str | None) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            if error.status not in (403, 404, 500, 503):  # the others mean that the whole cluster is out of reach
                raise
            log.debug("%s", error)
            where = f" in {ns}" if ns else ""
            reason = (
                f"The cluster answered {error.status} when asked to list {name}{where}, so findings may be missing or "
                "wrong."
            )
            if error.status == 403:
                reason = (
                    f"Not allowed to list {name}{where}, so findings may be missing or wrong. Grant your user that "
                    "permission."
                )
            self.omissions.append(Omission(name=name, namespace=ns or None, reason=reason))


def _slim(item: Json) -> Json:
    """Of the many pods that a controller made, keep their maker and their node, and of a node what decides its pods."""
    item["metadata"].pop("managedFields", None)
    if item["kind"] == kube.NODES.kind:
        metadata = {"name": objects.name_of(item), "labels": objects.labels_of(item)}
        return {"kind": item["kind"], "metadata": metadata, "spec": item.get("spec", {})}
    if item["kind"] == "Pod" and objects.controller_of(item):
        kept = ("name", "namespace", "uid", "ownerReferences", "deletionTimestamp")
        metadata = {key: value for key, value in item["metadata"].items() if key in kept}
        spec, status = {"nodeName": item["spec"].get("nodeName")}, {"phase": item.get("status", {}).get("phase")}
        return {"kind": "Pod", "metadata": metadata, "spec": spec, "status": status}
    return item


def _without_parts(manifests: list[Manifest]) -> tuple[list[Manifest], list[Omission]]:
    """Keep one object for each set of pods: a workload if there is one, or else the operator's object.

    Also return the controllers of pods that are of a kind that was not listed.
    """
    listed_uids = {manifest.content["metadata"]["uid"] for manifest in manifests}
    workloads = {(resource.api_version, resource.kind) for resource in _WORKLOADS if resource not in _MAY_BE_BARE}
    kept, omissions, with_workloads, with_pods = [], {}, set(), set()
    for manifest in manifests:
        owner = objects.controller_of(manifest.content)
        if manifest.kind == "Pod" and objects.is_finished(manifest.content):
            continue
        if not owner or not pod_makers.makes_pods(manifest):
            kept.append(manifest)
        elif (manifest.content["apiVersion"], manifest.content["kind"]) in workloads:
            with_workloads.add(owner["uid"])
            kept.append(manifest)
        elif owner["uid"] in listed_uids:
            with_pods.add(owner["uid"])
        elif manifest.kind in _CUSTOM_KINDS:
            kept.append(manifest)
        elif "." in (group := owner["apiVersion"].rpartition("/")[0]):  # a built-in one is gone, or its list is named
            name, kind = f"{owner['kind'].lower()}/{owner['name']}", f"{owner['kind']}.{group}"
            omissions[owner["uid"]] = Omission(
                name=name, namespace=manifest.namespace, reason=pod_makers.why_unknown(kind)
            )
    covered = with_workloads - with_pods
    kept = [
        found for found in kept if found.kind not in _CUSTOM_KINDS or found.content["metadata"]["uid"] not in covered
    ]
    return kept, list(omissions.values())
