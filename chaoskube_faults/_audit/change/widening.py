"""Works out what else must be rendered, from what differs so far. docs/ci.md says how far that reaches."""

import json
import re
from collections.abc import Iterable, Sequence

from chaoskube_faults._audit.fleet import Fleet
from chaoskube_faults._kube.api_versions import BUILT_IN
from chaoskube_faults._kube.model import with_their_callers
from chaoskube_faults._sources import Manifest, Reading
from chaoskube_faults._sources.helm.rendering import kinds_defined_by
from chaoskube_faults._sources.manifest import WEBHOOK_KINDS
from chaoskube_faults._sources.selection import Selection, digest_in

from .matching import Pair, is_touched

_EVERYTHING = ""  # a word that every text holds
_REACH_EVERYTHING = (
    *("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "ValidatingAdmissionPolicy", "APIService"),
    *("StorageClass", "Node", "GitRepository", "HelmRepository", "Bucket", "ArtifactGenerator"),
)
_REACH_NO_NAMESPACE = ("ClusterRole", "ClusterRoleBinding", "CustomResourceDefinition")
_DOMAIN = re.compile(r"\.([a-z0-9-]*[a-z][a-z0-9-]*)")
_NAMESPACE = re.compile(r'"namespace": "([a-z0-9-]+)"')


def want_what_differs(selection: Selection, pairs: Sequence[Pair[Manifest]], readings: Sequence[Reading]) -> bool:
    """Select each release whose input differs, and return whether there is any."""
    unlike = filter(is_touched, pairs)
    digests = {digest_in(one.item) for pair in unlike for one in pair if one}
    digests |= {digest_in(omission) for reading in readings for omission in reading.omissions}
    new = set(filter(None, digests)) & selection.postponed.keys() - selection.digests
    selection.digests |= new
    return bool(new)


def want_what_it_meets(selection: Selection, pairs: Sequence[Pair[Manifest]], sides: Sequence[Sequence[Fleet]]) -> None:
    """Select all that a changed object may act on, and all that may decide a finding together with it."""
    changed = [one.item for pair in filter(is_touched, pairs) for one in pair if one]
    for manifest in changed:
        kind = manifest.content["kind"]
        if kind in _REACH_EVERYTHING or re.search('"namespace(Selector|s)"', json.dumps(manifest.pod, default=str)):
            selection.words.add(_EVERYTHING)
        elif kind not in _REACH_NO_NAMESPACE:
            selection.namespaces.add(manifest.name if kind == "Namespace" else manifest.namespace)
            selection.namespaces.update(_NAMESPACE.findall(json.dumps(manifest.spec, default=str)))  # as a route's
    if len({frozenset(kind for fleet in side for kind in _kinds_in(fleet)) for side in sides}) > 1:
        selection.words.add("APIVersions")
    for fleet in (fleet for side in sides for fleet in side):
        near = [workload for workload in fleet.workloads if workload.ns in selection.namespaces]
        selection.namespaces.update(caller.ns for caller in with_their_callers(*near))
        if any(workload.placement.host_ports for workload in near):
            selection.words |= {"hostPort", "hostNetwork"}
        for manifest in fleet.manifests:
            if manifest.kind in WEBHOOK_KINDS:
                if selection.namespaces.intersection(_NAMESPACE.findall(json.dumps(manifest.content, default=str))):
                    selection.words.add(_EVERYTHING)  # its server may have changed
            elif manifest.namespace in selection.namespaces and (manifest.pod or manifest.kind == "ConfigMap"):
                selection.called_namespaces.update(_DOMAIN.findall(json.dumps(manifest.content, default=str)))


def _kinds_in(fleet: Fleet) -> set[tuple[object, ...]]:
    """Return what charts may find among this cluster's capabilities."""
    written = (one.content for one in fleet.manifests if one.content["apiVersion"] not in BUILT_IN and not one.release)
    kinds = {*kinds_defined_by(fleet.manifests), *(f"{one['apiVersion']}/{one['kind']}" for one in written)}
    return {(fleet.environment, kind) for kind in kinds}


def is_any_wanted(selection: Selection, placeholders: Iterable[Manifest]) -> bool:
    """Tell whether these must be read again. They are those of the environments in which something differs."""
    digests = set(filter(None, map(digest_in, placeholders))) & selection.postponed.keys() - selection.digests
    overlays = {digest for digest in digests if not selection.postponed[digest]}  # each is wanted as a whole
    selection.digests |= overlays
    return any(selection.wants(digest, selection.postponed[digest]) for digest in digests)
