"""Finds what a change has cut off from its Service. Its findings go with its requests, which is no fix."""

from collections.abc import Iterator, Sequence

from chaoskube_faults._audit.findings import NotJudged, environment_of
from chaoskube_faults._audit.fleet import Fleet
from chaoskube_faults._audit.remedies import Causes, Remedies
from chaoskube_faults._inputs.phrases import listed
from chaoskube_faults._kube import objects
from chaoskube_faults._kube.model import Service, Workload
from chaoskube_faults._sources import Manifest, Omission

from .matching import Pair

_NAMED = 3


def causes_with_its_services(workload: Workload, fleet: Fleet, earlier_fleet: Fleet) -> Causes:
    """Return the causes that it would have with the Services that it has lost, or nothing if it has lost none."""
    earlier, kept = earlier_fleet.application.workload(workload.identity), {one.name for one in workload.services}
    if not earlier or not (lost := [one for one in earlier.services if one.name not in kept]):
        return {}
    restored = fleet.with_objects(one.raw | {"spec": one.spec | {"selector": workload.pod.labels}} for one in lost)
    served = restored.application.workload(workload.identity)
    assert served
    return Remedies(restored.application).causes_of(served)


def emptied_services(
    pairs: Sequence[Pair[Manifest]], before: Sequence[Fleet], after: Sequence[Fleet], not_judged: Sequence[NotJudged]
) -> Iterator[tuple[str | None, Omission]]:
    """Yield each Service that selected a workload and now selects none, with its environment."""
    olds, news = ({fleet.environment: fleet for fleet in side} for side in (before, after))
    unread = {environment_of(entry) or None for entry in not_judged if not (entry["accepted"] or entry["namespace"])}
    for old, new in pairs:
        if not (old and new and new.item.kind == "Service" and old.environment in olds and new.environment in news):
            continue
        fleet, was, service = news[new.environment], Service(old.item.content), Service(new.item.content)
        if fleet.application.selected_by(service.ns, service.selector) or _leads_elsewhere(service, fleet):
            continue
        selected = olds[old.environment].application.selected_by(was.ns, was.selector)
        remaining = [found for one in selected if (found := fleet.application.workload(one.identity))]
        # A workload that seems gone may be in a file that cannot be read, and that file is reported.
        if selected and (remaining or new.environment not in unread):
            yield new.environment, new.item.omitted(_why(service, selected, remaining))


def _leads_elsewhere(service: Service, fleet: Fleet) -> bool:
    """Tell whether it needs no selector, as for a database that has moved out of the cluster."""
    if service.spec.get("type") == "ExternalName":
        return True
    return service.selector is None and any(
        objects.labels_of(one.content).get("kubernetes.io/service-name", one.name) == service.name
        for one in fleet.manifests
        if one.content["kind"] in ("Endpoints", "EndpointSlice") and one.namespace == service.ns
    )


def _why(service: Service, selected: Sequence[Workload], remaining: Sequence[Workload]) -> str:
    names = listed([one.title for one in selected], _NAMED)
    effect = f"{service.title} selected {names} before this change and now selects no workload, so requests to it fail."
    if not remaining:
        return (
            f"{effect} The input no longer has {names} in {service.ns}. Restore that, correct the Service's "
            "spec.selector, or remove the Service too."
        )
    selector, workload = service.spec.get("selector") or {}, remaining[0]
    return (
        f"{effect} Check its spec.selector ({_written(selector)}) against the pod labels of {workload.title} "
        f"({_written(workload.pod.labels)})."
    )


def _written(labels: dict[str, str]) -> str:
    return ", ".join(f"{key}: {value}" for key, value in labels.items()) or "not set"
