"""Tells which requests a webhook's rules take in."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

from chaoskube_faults._faults.lifecycle.plan import Objection
from chaoskube_faults._inputs.values import one_of
from chaoskube_faults._kube import Json, kube
from chaoskube_faults._kube.model.webhooks import takes_in

KINDS = {"mutating": kube.MUTATING, "validating": kube.VALIDATING}

_Kind = Literal["mutating", "validating"]
_Operation = Literal["CREATE", "UPDATE", "DELETE", "CONNECT", "*"]
type Kind = Annotated[_Kind, one_of(_Kind)]
type Operation = Annotated[_Operation, one_of(_Operation)]

_CONTROL_PLANE_NEEDS = {
    "": (
        *("nodes", "nodes/status", "endpoints", "serviceaccounts/token"),
        *("pods/status", "pods/binding", "bindings", "namespaces/finalize"),
    ),
    "coordination.k8s.io": ("leases",),
    "discovery.k8s.io": ("endpointslices",),
    "authentication.k8s.io": ("tokenreviews",),
    "authorization.k8s.io": ("subjectaccessreviews",),
    "certificates.k8s.io": ("certificatesigningrequests",),
    "storage.k8s.io": ("csinodes", "volumeattachments"),
}


def to_failing_closed(rules: Sequence[Json]) -> Iterator[Objection]:
    needed = [
        resource
        for group, resources in _CONTROL_PLANE_NEEDS.items()
        for resource in resources
        if any(takes_in(rule, group, resource) for rule in rules)
    ]
    if needed:
        yield Objection(
            "control-plane",
            f"The failing webhook would reject requests for {', '.join(needed)}, which the control plane needs, so "
            "the whole cluster could break",
        )
