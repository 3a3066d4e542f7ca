"""Renders a Helm chart with the real helm, as `helm install` would on a stock cluster."""

import re
import shutil
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import batched
from pathlib import Path

from chaoskube_faults._inputs import Refused
from chaoskube_faults._kube.api_versions import served_by
from chaoskube_faults._sources import complaints, files, renderers
from chaoskube_faults._sources.manifest import ChartRelease, Manifest, Omission, Reading, of_kind
from chaoskube_faults._sources.repository import real
from chaoskube_faults._sources.workspace import Workspace

from . import finding
from .copies import MARKER, Copy
from .values import read_values

_SOURCE = re.compile(rb"^# Source: (?:(?!crds/)[^/\n]+/)?(.+)\n", re.MULTILINE)
_PRERELEASE = re.compile(rb"""^apiVersion: *["']?(([a-z0-9.]+)/v[0-9](?:alpha|beta)[0-9])""", re.MULTILINE)
# `helm template` adds --api-versions to a list of its own, which has versions that Kubernetes removed long ago. If a
# chart picks one, this template cuts the list down to ours, in subcharts too. helm renders the deepest file first.
_FIRST_TEMPLATE = "templates/" + "z/" * 16 + "capabilities.yaml"
_ONLY_OURS = """
{{- define "chaoskube-faults.capabilities" }}
  {{- $_ := set .chart "Capabilities" .ours }}
  {{- range .chart.Subcharts }}{{ include "chaoskube-faults.capabilities" (dict "chart" . "ours" $.ours) }}{{ end }}
{{- end }}
{{- with .Capabilities }}
  {{- $versions := slice .APIVersions (sub (len .APIVersions) COUNT) }}
  {{- $kube := dict "Version" .KubeVersion.Version "Major" .KubeVersion.Major "Minor" .KubeVersion.Minor }}
  {{- $kube = merge $kube (dict "GitVersion" .KubeVersion.GitVersion "String" .KubeVersion.String) }}
  {{- $ours := dict "APIVersions" $versions "KubeVersion" $kube "HelmVersion" .HelmVersion }}
  {{- include "chaoskube-faults.capabilities" (dict "chart" $ "ours" $ours) }}
{{- end }}
"""


def release_of(chart: Path, workspace: Workspace) -> ChartRelease:
    """Return the release that the options make of a chart that nothing installs. By default it has the chart's name."""
    options = workspace.options
    name = re.sub(r"[^a-z0-9]+", "-", str(finding.about(copy_of(chart, workspace).folder).get("name")).lower())
    return ChartRelease(
        chart=chart,
        name=options.release or name[:53].strip("-") or "release",
        namespace=options.namespace or "default",
        values=tuple(map(read_values, options.values)),
        set_values=options.set_values,
    )


def copy_of(chart: Path, workspace: Workspace, *, checks_schema: bool = True) -> Copy:
    return workspace.once((real(chart), checks_schema), lambda: Copy(chart, workspace, checks_schema=checks_schema))


def render(release: ChartRelease, workspace: Workspace) -> Reading:
    """Return the objects, each with the place of its template, and an omission for each dependency that is lacking."""
    copy = copy_of(release.chart, workspace, checks_schema=release.checks_schema)

    @cache
    def objects_in(source: str, text: bytes) -> list[Manifest]:
        file = str(release.chart / source)
        charts = ["", *re.findall(r"charts/([^/]+)/", source)]
        assumes = tuple(sentence for name in charts for sentence in copy.assumes.get(name, ()))
        parse = partial(files.documents_of, text, f"what {file} renders to", generated=True)
        try:
            # CRDs are often most of the text, and the same in each rendering.
            documents = workspace.once(text, parse) if b"\nkind: CustomResourceDefinition" in text else parse()
            found = files.objects_in(documents, file, generated=True)
        except Refused as error:  # values that were written for another version of a chart are a likely cause
            raise Refused(". ".join([str(error), *assumes])) from error
        return [replace(manifest, release=release, template=source, assumes=assumes) for manifest in found]

    stock = served_by(workspace.options.kubernetes)
    served = [f"{version}/{kind}" for version, kinds in stock.items() for kind in kinds]
    served += [*workspace.options.api_versions, *release.api_versions]
    parts = _parts(release, copy, served, workspace)
    # `helm install` creates what is in crds/ before it asks the cluster for its API versions.
    early = [found for part in parts if "templates/" not in part[0] for found in objects_in(*part)]
    if defined := kinds_defined_by(early):
        parts = _parts(release, copy, served + defined, workspace)
    reading = Reading(used=set(copy.used))
    for source, text in parts:
        if source.endswith(MARKER):
            name, reason = copy.missing[files.mappings_in(text)[0]["missing"]]
            file = str(release.chart / "Chart.yaml" if release.chart.is_dir() else release.chart)
            reading.omissions.append(Omission(name=str(release.chart / "charts" / name), reason=reason, file=file))
        else:
            reading.manifests += objects_in(source, text)
    counts: Counter[tuple[str, str]] = Counter()
    for number, manifest in enumerate(reading.manifests):
        reading.manifests[number] = _at_its_template(manifest, release.chart, counts[manifest.file, manifest.kind])
        counts[manifest.file, manifest.kind] += 1
    reading.omissions = list({omission.name: omission for omission in reading.omissions}.values())
    return reading


def _parts(release: ChartRelease, copy: Copy, kinds: list[str], workspace: Workspace) -> list[tuple[str, bytes]]:
    """Return each template's name and output. `kinds` are written as apps/v1/Deployment, or as apps/v1."""
    versions = sorted({*kinds, *(kind.rpartition("/")[0] for kind in kinds if kind.rpartition("/")[2][:1].isupper())})
    changes = {} if release.uses_default_values else {"values.yaml": ""}
    output = _template(release, copy, versions, changes, workspace)
    groups = {version.partition("/")[0] for version in served_by(workspace.options.kubernetes)} | {"extensions"}
    if any(found[2].decode() in groups and found[1].decode() not in versions for found in _PRERELEASE.finditer(output)):
        changes[_FIRST_TEMPLATE] = _ONLY_OURS.replace("COUNT", str(len(versions)))
        output = _template(release, copy, versions, changes, workspace)
    before, *parts = _SOURCE.split(output)
    sources = [source.decode(errors="replace") for source in parts[::2]]
    return list(zip(["", *sources], [before, *parts[1::2]], strict=True))


def _template(
    release: ChartRelease, copy: Copy, versions: list[str], changes: dict[str, str], workspace: Workspace
) -> bytes:
    """Run `helm template`. `changes` are files to write into the chart first."""
    flags = [f"--namespace={release.namespace}", f"--kube-version={workspace.options.kubernetes}"]
    flags += [f"--api-versions={','.join(some)}" for some in batched(versions, 500)]  # an argument's length is limited
    flags += ["--include-crds"] * release.includes_crds + ["--no-hooks"] * (not release.includes_hooks)
    flags += [f"--set={pair}" for pair in release.set_values] + [f"--set-string={pair}" for pair in release.set_strings]

    def run() -> bytes:
        folder = workspace.new_folder()
        chart = shutil.copytree(copy.folder, folder / "chart") if changes else copy.folder
        for name, text in changes.items():
            (chart / name).parent.mkdir(parents=True, exist_ok=True)
            (chart / name).write_text(text)
        given = {folder / f"values-{number}.yaml": values for number, values in enumerate(release.values)}
        for path, values in given.items():
            path.write_bytes(values.content)
        arguments = ["template", *flags, *(f"--values={path}" for path in given), "--", release.name, str(chart)]
        try:
            return renderers.run("helm", arguments)
        except renderers.Failed as error:
            message = str(error).replace(str(chart), str(release.chart))
            for path, values in given.items():
                message = message.replace(str(path), values.name)
            raise Refused(_complaint(message, release, copy)) from None

    inputs: list[str | bytes] = [copy.digest, release.name, repr(changes), repr(flags)]
    inputs += [values.content for values in release.values]
    return renderers.remembered(workspace, "helm", inputs, run)


def _complaint(message: str, release: ChartRelease, copy: Copy) -> str:
    contents = [*(path.read_bytes() for path in copy.folder.rglob("values.yaml") if path.is_file())]
    contents += [values.content for values in release.values]
    private: list[object] = [mapping for content in contents for mapping in files.mappings_in(content)]
    for pairs in (*release.set_values, *release.set_strings):
        key, _, value = pairs.partition("=")
        private += [{key: [value, re.sub(r"\\(.)", r"\1", value)]}]
        private += [{pair.partition("=")[0]: pair.rpartition("=")[2].strip("{}")} for pair in pairs.split(",")]
    templates = [path for path in copy.folder.glob("**/templates/**/*") if path.is_file()]
    public = [
        f"{release.chart}/{path.relative_to(copy.folder)}\n{path.read_text(errors='replace')}" for path in templates
    ]
    cause = complaints.of_helm(message, private, "\n".join(public))
    lacking = [f"It may need a dependency. {reason}" for _, reason in copy.missing]
    lacking += dict.fromkeys(sentence for some in copy.assumes.values() for sentence in some)
    return " ".join([f"helm cannot render {release.chart}: {cause}{'.' * bool(lacking)}", *lacking])


def _at_its_template(manifest: Manifest, chart: Path, earlier: int) -> Manifest:
    """Add the line that states its kind, after the `earlier` objects of that kind from the same template.

    A dependency that is kept elsewhere is changed in the chart's values.
    """
    template = Path(manifest.file)
    if not chart.is_dir():
        return manifest
    if not template.is_file() or ".." in template.parts[len(chart.parts) :]:
        name = "values.yaml" if (chart / "values.yaml").is_file() else "Chart.yaml"
        return replace(manifest, file=str(chart / name), line=1)
    text = template.read_text(errors="replace")
    stated = list(re.finditer(rf"""^kind: *["']?{re.escape(manifest.content["kind"])}\b""", text, re.MULTILINE))
    return replace(manifest, line=text.count("\n", 0, stated[: earlier + 1][-1].start()) + 1 if stated else 1)


def kinds_defined_by(manifests: Iterable[Manifest]) -> list[str]:
    kinds = []
    for definition in of_kind(list(manifests), "CustomResourceDefinition.apiextensions.k8s.io"):
        with suppress(KeyError, TypeError):  # it is the API server's to refuse
            spec = definition.spec
            served = [version["name"] for version in spec["versions"] if version["served"]]
            kinds += [f"{spec['group']}/{version}/{spec['names']['kind']}" for version in served]
    return kinds
