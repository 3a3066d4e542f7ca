"""Renders a HelmRelease with its name, namespace, values and post-renderers."""

import hashlib
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path

from pydantic import Field

from chaoskube_faults._inputs import Refused
from chaoskube_faults._sources import files, folders
from chaoskube_faults._sources.helm import rendering, values
from chaoskube_faults._sources.helm.fetching import Wanted
from chaoskube_faults._sources.installers import InstallerRun, SpecFields, parsed
from chaoskube_faults._sources.kustomize import building
from chaoskube_faults._sources.kustomize.staging import Additions
from chaoskube_faults._sources.manifest import ChartRelease, ChartValues, Json, Manifest, Reading
from chaoskube_faults._sources.repository import real
from chaoskube_faults._sources.workspace import Workspace

from . import sources
from .sources import Reference

_LONGEST_NAME = 53


class _Chart(SpecFields):
    chart: str
    source_ref: Reference
    version: str = ""
    values_files: list[str] = Field(default_factory=list)
    ignore_missing_values_files: bool = False


class _ChartTemplate(SpecFields):
    spec: _Chart


class _ValuesFrom(Reference):
    values_key: str = "values.yaml"
    target_path: str = ""
    literal: bool = False


class _Kustomize(SpecFields):
    patches: list[Json] = Field(default_factory=list)
    patches_strategic_merge: list[Json] = Field(default_factory=list)  # these two are of v2beta2 and earlier
    patches_json6902: list[Json] = Field(default_factory=list, alias="patchesJson6902")
    images: list[Json] = Field(default_factory=list)


class _PostRenderer(SpecFields):
    kustomize: _Kustomize = Field(default_factory=_Kustomize)


class _Install(SpecFields):
    crds: str = ""
    disable_hooks: bool = False
    disable_schema_validation: bool = False


class _Spec(sources.Delivery):
    chart: _ChartTemplate | None = None
    chart_ref: Reference | None = None
    release_name: str = ""
    values: Json = Field(default_factory=dict)
    values_from: list[_ValuesFrom] = Field(default_factory=list)
    post_renderers: list[_PostRenderer] = Field(default_factory=list)
    install: _Install = Field(default_factory=_Install)


def install(work: InstallerRun) -> None:
    installer = work.installer
    spec = parsed(_Spec, installer.spec, installer)
    chart, defaults = _chart_of(spec, work)
    if work.is_left_out(chart):
        return
    work.reading.used.add(real(chart))
    name = spec.release_name or "-".join(filter(None, [spec.target_namespace, installer.name]))
    if len(name) > _LONGEST_NAME:
        name = f"{name[:40]}-{hashlib.sha256(name.encode()).hexdigest()[:12]}"
    release = ChartRelease(
        chart=chart,
        name=name,
        namespace=spec.target_namespace or installer.namespace,
        values=(*defaults, values.inline(f"the values of {installer.title}", _values_of(spec, work))),
        uses_default_values=not defaults,
        checks_schema=not spec.install.disable_schema_validation,
        includes_crds=spec.install.crds != "Skip",
        includes_hooks=not spec.install.disable_hooks,
    )
    reading = work.render(release, sets_values=bool(spec.values or spec.values_from or spec.post_renderers))
    post_render(reading, installer, work.workspace)
    reading.manifests = [manifest.placed_in(release.namespace) for manifest in reading.manifests]
    work.reading.add(reading)


def post_render(reading: Reading, installer: Manifest, workspace: Workspace, patches: Sequence[Json] = ()) -> None:
    """Do to its chart's objects what the HelmRelease asks. `patches` make one more post-renderer."""
    spec = parsed(_Spec, installer.spec, installer)
    for renderer in spec.post_renderers:
        _patch(reading, renderer.kustomize, installer, workspace)
    if patches:
        _patch(reading, _Kustomize(patches=list(patches)), installer, workspace)
    reading.manifests = list(map(spec.delivered, reading.manifests))


def _chart_of(spec: _Spec, work: InstallerRun) -> tuple[Path, list[ChartValues]]:
    """Return the chart, and the files that replace its default values."""
    if spec.chart:
        return _from_template(spec.chart.spec, work)
    if not (reference := spec.chart_ref):
        raise Refused(f"{work.installer.place}: {work.installer.title} is not valid: spec needs a chart or a chartRef.")
    if reference.kind == "ExternalArtifact":
        return sources.locate(reference, "", work)[1], []
    if not (found := reference.find(work)):
        raise Refused(
            f"The HelmRelease's chart is named by {reference}, which is not in the input. Give the folder that has "
            "both."
        )
    if reference.kind == "HelmChart":
        chart = parsed(_Chart, found.spec, found)
        chart.source_ref.namespace = found.namespace
        return _from_template(chart, work)
    source = parsed(sources.Source, found.spec, found)
    repository, _, name = source.url.rstrip("/").rpartition("/")
    ref = source.ref
    version = ref.semver or ref.tag.replace("_", "+")
    if ref.digest and (work.workspace.options.fetch or not version):
        version = ref.digest
    return work.chart_elsewhere(Wanted(name, "" if version == "latest" else version, repository, source.insecure)), []


def _from_template(template: _Chart, work: InstallerRun) -> tuple[Path, list[ChartValues]]:
    repository, root = work.workspace.repository, None
    if template.source_ref.kind == "HelmRepository":
        source = sources.source_of(template.source_ref, work)
        chart = work.chart_elsewhere(Wanted(template.chart, template.version, source.url, source.insecure))
    else:
        try:
            root, chart = sources.locate(template.source_ref, template.chart, work)
        except Refused as error:
            chart = work.chart_of_another_repository(template.chart, error)
        else:
            if not folders.is_chart(chart):
                raise Refused(f"The HelmRelease's chart {chart} has no Chart.yaml.")
    defaults = []
    for name in template.values_files:
        if root and (path := repository.checked(root / name)).is_file():
            work.reading.used.add(real(path))
            defaults.append(values.read_values(path))
        elif own := rendering.copy_of(chart, work.workspace).values_file(_within(template.chart, name)):
            defaults.append(own)
        elif not template.ignore_missing_values_files:
            raise Refused(f"The HelmRelease's valuesFiles names {name}, which does not exist.")
    return chart, defaults


def _within(chart: str, name: str) -> str:
    return str(Path(name).relative_to(chart)) if Path(name).is_relative_to(chart) else name


def _values_of(spec: _Spec, work: InstallerRun) -> Json:
    """Merge the values in Flux's own steps, by which a targetPath also writes into the inline values."""
    result: Json = {}
    inline = deepcopy(spec.values)
    for reference in spec.values_from:
        holder = reference.find(work)
        text = sources.data_of(holder).get(reference.values_key) if holder else None
        work.assumes += holder.assumes if holder else ()
        if text is None or values.ENCRYPTED in text:
            state = "is not in the input" if text is None else "is encrypted"
            taken = f"{work.installer.title} takes {reference.target_path or 'values'} from {reference}"
            work.assumes.append(f"{taken}, whose {reference.values_key} {state}. It is judged without those values.")
            if text is None or text.startswith(values.ENCRYPTED):
                text = values.UNKNOWN if reference.target_path else "{}"
        if reference.target_path:
            result = values.merged(result, inline)
            values.set_at(result, reference.target_path, text if reference.literal else values.typed(text))
        else:
            mapping = values.mapping_of(ChartValues(f"{reference.values_key} of {reference}", text.encode()))
            result = values.merged(result, values.without_encrypted(mapping) if values.ENCRYPTED in text else mapping)
    if "sops" in work.installer.content:
        work.assumes.append(f"{work.installer.title} has encrypted values. It is judged without them.")
        inline = values.without_encrypted(inline)
    return values.merged(result, inline)


def _patch(reading: Reading, kustomize: _Kustomize, installer: Manifest, workspace: Workspace) -> None:
    """Patch the objects. helm shows a post-renderer neither its hooks nor what is in crds/."""
    patches = [
        *kustomize.patches,
        *({"patch": files.as_json(one).decode()} for one in kustomize.patches_strategic_merge),
    ]
    patches += [one | {"patch": files.as_json(one.get("patch")).decode()} for one in kustomize.patches_json6902]
    apart: list[Manifest] = []
    shown: list[Path | Manifest] = []
    for manifest in reading.manifests:
        is_hook = isinstance(manifest.annotations, dict) and "helm.sh/hook" in manifest.annotations
        (apart if is_hook or manifest.kind.startswith("CustomResourceDefinition.") else shown).append(manifest)
    if shown:
        additions = Additions(installer, {"patches": patches, "images": kustomize.images}, shown)
        built = building.build(Path(installer.file).parent, workspace, reading.used, additions)
        reading.manifests = [*apart, *built.manifests]
