"""Renders a Helm chart with the real helm, as `helm install` would on a stock cluster."""

import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.documents import parse_documents
from chaoskube_faults._kube.api_versions import served_by

from . import complaints, files
from .manifest import Json, Manifest, of_kind
from .programs import find_program

ARCHIVES = (".tgz", ".tar.gz")
_MAX_UNPACKED_BYTES = 100 << 20  # helm's own limit
_NEVER_IN_A_CHART = (".git", ".venv", "node_modules")  # large, and beside a chart at the root of a repository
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


class Values(NamedTuple):
    name: str
    content: bytes
    mappings: list[Json]


def is_chart(path: Path) -> bool:
    return (path / "Chart.yaml").is_file() or path.name.lower().endswith(ARCHIVES)


def is_library(folder: Path) -> bool:
    return any(about.get("type") == "library" for about in _mappings_in(folder / "Chart.yaml"))


def read_values(path: Path) -> Values:
    name, content = files.name_of(path), files.content_of(path)
    mappings = [document.content for document in parse_documents(content, name, repeats=True)]
    if not all(isinstance(mapping, dict) for mapping in mappings):
        raise Refused(f"--values {path}: it should hold a mapping of the chart's values")
    return Values(name, content, mappings)


def render(chart: Path, values: Sequence[Values], kubernetes: str) -> list[Manifest]:
    """Render it with the chart's name as the release's, in the namespace `default`."""

    @cache
    def objects_in(source: bytes, text: bytes) -> list[Manifest]:
        file = str(chart / source.decode())
        documents = files.documents_of(text, f"what {file} renders to", generated=True)
        return files.objects_in(documents, file, generated=True)

    with tempfile.TemporaryDirectory() as folder:
        copy = _Copy(chart, values, Path(folder))
        served = [f"{version}/{kind}" for version, kinds in served_by(kubernetes).items() for kind in kinds]
        parts = copy.render(kubernetes, served)
        # `helm install` creates what is in crds/ before it asks the cluster for its API versions.
        early = [found for part in parts if b"templates/" not in part[0] for found in objects_in(*part)]
        if defined := _kinds_defined_by(early):
            parts = copy.render(kubernetes, served + defined)
    return [found for part in parts for found in objects_in(*part)]


class _Copy:
    """A chart and its values in a folder of ours. helm could not read values from a pipe that was read before."""

    def __init__(self, chart: Path, values: Sequence[Values], folder: Path) -> None:
        self._original = chart
        self._values = {folder / f"values-{number}.yaml": given for number, given in enumerate(values)}
        for path, given in self._values.items():
            path.write_bytes(given.content)
        try:
            self._chart = _copied(chart, folder / "chart")
        except (OSError, EOFError, tarfile.TarError) as error:
            raise Refused(f"Cannot read the chart {chart}: {error}") from error

    def render(self, kubernetes: str, kinds: list[str]) -> list[tuple[bytes, bytes]]:
        """Return each file's name and output. `kinds` are written as apps/v1/Deployment."""
        versions = sorted({*kinds, *(kind.rpartition("/")[0] for kind in kinds)})
        output = self._template(kubernetes, versions)
        groups = {version.partition("/")[0] for version in versions} | {"extensions"}
        if any(
            found[2].decode() in groups and found[1].decode() not in versions for found in _PRERELEASE.finditer(output)
        ):
            (first := self._chart / _FIRST_TEMPLATE).parent.mkdir(parents=True, exist_ok=True)
            first.write_text(_ONLY_OURS.replace("COUNT", str(len(versions))))
            output = self._template(kubernetes, versions)
            first.unlink()
        before, *parts = _SOURCE.split(output)
        return list(zip([b"", *parts[::2]], [before, *parts[1::2]], strict=True))

    def _template(self, kubernetes: str, versions: list[str]) -> bytes:
        names = [str(about.get("name")) for about in _mappings_in(self._chart / "Chart.yaml")]
        release = re.sub(r"[^a-z0-9]+", "-", "".join(names).lower())[:53].strip("-") or "release"
        command = [find_program("helm"), "template", release, str(self._chart), "--include-crds", "--namespace=default"]
        command += [f"--kube-version={kubernetes}", f"--api-versions={','.join(versions)}"]
        command += [f"--values={path}" for path in self._values]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if done.returncode:
            raise Refused(f"helm cannot render {self._original}: {self._complaint(done.stderr)}")
        files.check_limits(str(self._original), len(done.stdout), 0)
        return done.stdout

    def _complaint(self, stderr: bytes) -> str:
        message = stderr.decode(errors="replace").replace(str(self._chart), str(self._original))
        mappings = [mapping for path in self._chart.rglob("values.yaml") for mapping in _mappings_in(path)]
        for path, given in self._values.items():
            message = message.replace(str(path), given.name)
            mappings += given.mappings
        templates = [path for path in self._chart.glob("**/templates/**/*") if path.is_file()]
        public = [
            f"{self._original}/{path.relative_to(self._chart)}\n{path.read_text(errors='replace')}"
            for path in templates
        ]
        return complaints.of_helm(message, mappings, "\n".join(public))


def _copied(chart: Path, target: Path) -> Path:
    if not chart.is_dir():
        with tarfile.open(chart) as archive:
            if sum(member.size for member in archive) > _MAX_UNPACKED_BYTES:
                raise Refused(f"{chart} unpacks to more than the limit of {_MAX_UNPACKED_BYTES >> 20} MiB")
            archive.extractall(target, filter="data")
        return next((file.parent for file in target.glob("*/Chart.yaml")), target)
    # Only the content is copied, since a read-only chart's copy must take our template.
    for folder, folders, names in os.walk(chart, followlinks=True, onerror=_raise):
        folders[:] = [name for name in folders if name not in _NEVER_IN_A_CHART]
        (inner := target / Path(folder).relative_to(chart)).mkdir()
        for file in filter(Path.is_file, (Path(folder, name) for name in names)):
            shutil.copyfile(file, inner / file.name)
    return target


def _raise(error: OSError) -> None:
    raise error


def _kinds_defined_by(manifests: list[Manifest]) -> list[str]:
    kinds = []
    for definition in of_kind(manifests, "CustomResourceDefinition.apiextensions.k8s.io"):
        with suppress(KeyError, TypeError):  # it is the API server's to refuse
            spec = definition.spec
            served = [version["name"] for version in spec["versions"] if version["served"]]
            kinds += [f"{spec['group']}/{version}/{spec['names']['kind']}" for version in served]
    return kinds


def _mappings_in(file: Path) -> list[Json]:
    with suppress(Refused):  # helm will tell
        documents = parse_documents(files.content_of(file), str(file), repeats=True)
        return [document.content for document in documents if isinstance(document.content, dict)]
    return []
