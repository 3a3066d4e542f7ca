"""Gives workloads the facts of the config file, and points out each stated fact that may not mean what it should."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from chaoskube_faults._inputs import Refused, suggestion
from chaoskube_faults._kube.model import Workload, facts, identity_of, kind_named, kind_of
from chaoskube_faults._sources import Manifest

from .fleet import Fleet


class Entry(NamedTuple):
    ns: str | None  # None stands for every namespace
    title: str
    annotations: dict[str, str]

    def is_for(self, workload: Workload) -> bool:
        return workload.title == self.title and self.ns in (None, workload.ns)


def read_entries(written: Mapping[str, Mapping[str, Any]], place: str) -> list[Entry]:
    """Read the key `workloads`. An entry with a namespace comes after, and so wins over, one without."""
    entries = [_entry(name, stated, f"{place}: {name}") for name, stated in written.items()]
    return sorted(entries, key=lambda entry: entry.ns is not None)


def _entry(name: str, stated: Mapping[str, Any], place: str) -> Entry:
    parts = name.strip().split("/")
    if len(parts) not in (2, 3) or not (kind := kind_named(parts[-2])):
        raise Refused(f"{place}: name a workload as deployment/web, or with its namespace as shop/deployment/web.")
    for key in stated:
        if key not in facts.NAMES:
            raise Refused(f"{place}: there is no fact {key!r}{suggestion(key, facts.NAMES)}")
    annotations = {facts.PREFIX + key: _as_text(value) for key, value in stated.items() if value is not None}
    facts.read_facts(annotations, "", place)
    return Entry(parts[0] if parts[2:] else None, f"{kind.resource.kind.lower()}/{parts[-1]}", annotations)


def _as_text(value: object) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def with_facts(fleet: Fleet, entries: Sequence[Entry]) -> Fleet:
    """Return the fleet with these facts in its workloads' annotations, in place of any of the same name."""

    def annotated(manifest: Manifest) -> Manifest:
        content = manifest.content
        if not kind_of(content) or not (workload := fleet.application.workload(identity_of(content))):
            return manifest
        stated = {key: text for entry in entries if entry.is_for(workload) for key, text in entry.annotations.items()}
        metadata = content["metadata"] | {"annotations": workload.annotations | stated}
        return replace(manifest, content=content | {"metadata": metadata}) if stated else manifest

    return replace(fleet, manifests=list(map(annotated, fleet.manifests))) if entries else fleet


def with_measured(fleet: Fleet, measured: Mapping[str, Mapping[str, str]]) -> Fleet:
    return with_facts(fleet, read_entries(measured, "the measured facts"))


def notes_on(fleets: Sequence[Fleet], entries: Sequence[Entry]) -> list[str]:
    workloads = [workload for fleet in fleets for workload in fleet.application.workloads]
    notes = []
    for entry in entries:
        if not any(map(entry.is_for, workloads)):
            name = f"{entry.ns}/{entry.title}" if entry.ns else entry.title
            others = suggestion(name, {one.key if entry.ns else one.title for one in workloads})
            notes.append(
                f"The config file has an entry under `workloads` for {name}, which is not in this audit{others}"
            )
    notes += [f"{workload.key}: {note}" for workload in workloads for note in _doubts_about(workload)]
    return [note if note.endswith((".", "?")) else f"{note}." for note in dict.fromkeys(notes)]


def _doubts_about(workload: Workload) -> Iterator[str]:
    yield from facts.misspelt(workload.annotations)
    for name in facts.NAMES if workload.template_path else ():
        if facts.PREFIX + name in workload.pod.annotations:
            yield (
                f"the annotation {facts.PREFIX}{name} has no effect on the pod template. Move it to the workload's "
                "own annotations"
            )
    for service in workload.facts.needs or ():
        if not workload.application.item(service):
            yield (
                f"its setting {facts.PREFIX}needs names service/{service.name} in {service.namespace}, which is not "
                "in this audit"
            )
    if image := workload.other_image_of_its_facts:
        yield (
            f"its stated start and stop times were measured on {image}, which it does not run. Measure them again "
            "with audit --prove on its present image"
        )
