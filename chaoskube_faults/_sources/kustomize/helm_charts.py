"""Renders an entry of `helmCharts`. kustomize could, but it would fetch the chart, and write it into the repository."""

from dataclasses import replace
from pathlib import Path

from chaoskube_faults._sources import folders
from chaoskube_faults._sources.helm import finding, rendering, values
from chaoskube_faults._sources.helm.fetching import Wanted
from chaoskube_faults._sources.manifest import ChartRelease, ChartValues, Json, Reading
from chaoskube_faults._sources.repository import real
from chaoskube_faults._sources.workspace import Workspace

from .settings import folded, list_at


def render(entry: Json, settings: Json, file: Path, line: int | None, workspace: Workspace, used: set[Path]) -> Reading:
    wanted = Wanted(str(entry.get("name", "")), str(entry.get("version", "")), str(entry.get("repo", "")))
    home = file.parent / str(folded(settings.get("helmglobals", {}), f"{file}: helmGlobals").get("charthome", "charts"))
    if wanted.version and wanted.repository:
        home /= f"{wanted.name}-{wanted.version}"
    local = workspace.repository.checked(home / wanted.name)
    found = finding.Found(local) if folders.is_chart(local) else finding.find(wanted, workspace)
    used.add(real(found.path))

    def read(name: object) -> ChartValues:
        used.add(real(path := workspace.repository.checked(file.parent / str(name))))
        return values.read_values(path)

    layers = [read(entry["valuesfile"])] if entry.get("valuesfile") else []
    if entry.get("valuesinline"):
        inline = values.inline(f"valuesInline in {file}", entry["valuesinline"])
        if entry.get("valuesmerge") == "merge":
            defaults = rendering.copy_of(found.path, workspace).values_file("values.yaml")
            layers = [inline, *(layers or filter(None, [defaults]))]
        else:
            layers = [inline] if entry.get("valuesmerge") == "replace" else [*layers, inline]
    release = ChartRelease(
        chart=found.path,
        name=str(entry.get("releasename") or entry.get("nametemplate") or "release-name"),
        namespace=str(entry.get("namespace") or settings.get("namespace") or "default"),
        values=(*layers, *map(read, list_at(entry, "additionalValuesFiles", file))),
        api_versions=tuple(map(str, list_at(entry, "apiVersions", file))),
        includes_crds=bool(entry.get("includecrds")),
        includes_hooks=not entry.get("skiphooks"),
    )
    reading = rendering.render(release, workspace)
    reading.assume(*found.assumes)
    reading.manifests = [replace(manifest, file=str(file), line=line) for manifest in reading.manifests]
    reading.omissions = [replace(omission, file=str(file), line=line) for omission in reading.omissions]
    return reading
