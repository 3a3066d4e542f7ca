"""Copies a chart with its dependencies into a folder of ours, so that helm sees nothing else and changes nothing.

An empty chart stands in for each dependency that is not at hand. It renders a marker, so helm itself tells whether the
values turn that dependency on.
"""

import json
import os
import shutil
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePosixPath

from chaoskube_faults._inputs import Refused
from chaoskube_faults._sources import files, folders, renderers
from chaoskube_faults._sources.manifest import ChartValues, Json
from chaoskube_faults._sources.repository import matcher, real
from chaoskube_faults._sources.workspace import Workspace

from . import finding
from .fetching import Wanted

MARKER = "templates/chaoskube-faults-missing.yaml"
_MAX_BYTES = 100 << 20  # helm's own limit
_MAX_FILES = 20_000
_MAX_DEPTH = 10
_NEVER_IN_A_CHART = (".git", ".venv", "node_modules")  # large, and beside a chart at the root of a repository
_DRAFTS = {
    f"json-schema.org/{draft}schema"
    for draft in ("", "draft-04/", "draft-06/", "draft-07/", "draft/2019-09/", "draft/2020-12/")
}
# A chart often asks its dependency for the name of a Service.
_NAMES = """{{- define "NAME.name" }}NAME{{ end }}{{ define "NAME.fullname" }}{{ .Release.Name }}-NAME{{ end }}"""


class Copy:
    def __init__(self, chart: Path, workspace: Workspace, *, checks_schema: bool = True) -> None:
        self.folder = workspace.new_folder() / "chart"
        self.missing: list[tuple[str, str]] = []  # each dependency's name and the reason, by its marker's number
        self.assumes: dict[str, tuple[str, ...]] = {}  # by the name under which a dependency is rendered
        self.used: set[Path] = set()
        self._workspace, self._checks_schema = workspace, checks_schema
        self._bytes = self._files = 0
        try:
            self._add(chart, self.folder, ())
        except (OSError, EOFError, tarfile.TarError) as error:
            raise Refused(f"Cannot read the chart {chart}: {getattr(error, 'strerror', None) or error}") from error

    @cached_property
    def digest(self) -> str:
        return renderers.digest_of_folder(self.folder)

    def values_file(self, name: str) -> ChartValues | None:
        path = real(self.folder / name)
        return (
            ChartValues(name, files.content_of(path)) if path.is_relative_to(self.folder) and path.is_file() else None
        )

    def _add(self, chart: Path, target: Path, above: tuple[Path, ...]) -> None:
        if real(chart) in above or len(above) > _MAX_DEPTH:
            raise Refused(f"The chart {chart} depends on itself, or is nested more than {_MAX_DEPTH} deep.")
        self.used.add(real(chart))
        if chart.is_dir():
            self._copy(chart, target, chart, ())
        else:
            self._unpack(chart, target)
        self._complete(target, chart if chart.is_dir() else None, (*above, real(chart)))

    def _copy(self, folder: Path, target: Path, chart: Path, above: tuple[Path, ...]) -> None:
        """Copy only the content, since a read-only chart's copy must take our files."""
        if real(folder) in above:
            raise Refused(
                f"{folder} is a link to a folder above it, so the chart {chart} would contain itself. Remove that link."
            )
        target.mkdir(parents=True)
        for path in folder.iterdir():
            if path.name in _NEVER_IN_A_CHART or (path.is_symlink() and not self._may_follow(path, chart)):
                continue
            self._count(path.stat().st_size if path.is_file() else 0, chart)
            if path.is_dir():
                self._copy(path, target / path.name, chart, (*above, real(folder)))
            elif path.is_file():
                shutil.copyfile(path, target / path.name)

    def _may_follow(self, link: Path, chart: Path) -> bool:
        repository, ignore = self._workspace.repository, chart / ".helmignore"
        if repository.holds(link) or not repository.holds(chart):  # the second is under --charts, and the user's own
            return True
        if repository.holds(ignore) and ignore.is_file():
            is_ignored = matcher(ignore.read_text(errors="replace").splitlines())
            if is_ignored(f"{link.relative_to(chart)}{'/' if link.is_dir() else ''}"):
                return False
        return bool(repository.checked(link))

    def _unpack(self, archive: Path, target: Path) -> None:
        target.mkdir(parents=True)
        with tarfile.open(archive) as opened:
            for member in opened:
                self._count(member.size, archive)
                parts = PurePosixPath(member.name.replace("\\", "/")).parts[1:]
                path = Path(os.path.normpath(target.joinpath(*parts)))
                if member.isfile() and target in path.parents and (content := opened.extractfile(member)):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(content.read())

    def _count(self, size: int, chart: Path) -> None:
        self._bytes, self._files = self._bytes + size, self._files + 1
        if self._bytes > _MAX_BYTES or self._files > _MAX_FILES:
            raise Refused(f"{chart} unpacks to more than the limit of {_MAX_BYTES >> 20} MiB or {_MAX_FILES} files")

    def _complete(self, copy: Path, original: Path | None, above: tuple[Path, ...]) -> None:
        """Give the copy, and each chart in it, the dependencies that it lacks."""
        if len(above) > _MAX_DEPTH:
            raise Refused(f"The chart {above[0]} has charts that are nested more than {_MAX_DEPTH} deep.")
        schema = copy / "values.schema.json"
        if schema.is_file() and not (self._checks_schema and _is_self_contained(schema)):
            schema.unlink()
        present = set()
        for inner in sorted((copy / "charts").glob("[!._]*")):
            if inner.is_file() and folders.is_chart(inner):
                self._unpack(inner, unpacked := inner.with_name(f"{inner.name}-unpacked"))
                inner.unlink()
                self._complete(inner := unpacked, None, (*above, inner))
            elif inner.is_dir():
                self._complete(inner, original and original / "charts" / inner.name, (*above, inner))
            present.add(str(finding.about(inner).get("name")))
        for file in filter(Path.is_file, (copy / "Chart.yaml", copy / "requirements.yaml")):
            facts = next(iter(files.mappings_in(file.read_bytes())), {})
            listed = facts["dependencies"] if isinstance(facts.get("dependencies"), list) else []
            lacking = [one for one in listed if isinstance(one, dict) and str(one.get("name")) not in present]
            supplied: dict[tuple[str, str], str] = {}
            for dependency in lacking:
                if (key := (str(dependency.get("name")), str(dependency.get("version")))) not in supplied:
                    target = copy / "charts" / f"supplied-{file.stem}-{len(supplied)}"
                    self._supply(dependency, target, original, above)
                    supplied[key] = str(finding.about(target).get("version"))
                dependency["version"] = supplied[key]  # or helm would ignore its condition and its alias
            if lacking:
                file.write_bytes(files.as_json(facts))

    def _supply(self, dependency: Json, target: Path, original: Path | None, above: tuple[Path, ...]) -> None:
        name, version, repository = (str(dependency.get(key) or "") for key in ("name", "version", "repository"))
        wanted = Wanted(name, version, repository)
        try:
            found = self._beside(original, wanted) or finding.find(wanted, self._workspace)
        except Refused as error:
            (target / "templates").mkdir(parents=True)
            facts = {"apiVersion": "v2", "name": wanted.name, "version": f"0.0.{len(self.missing)}"}
            (target / "Chart.yaml").write_bytes(files.as_json(facts))
            (target / MARKER).write_text(f"missing: {len(self.missing)}\n")
            (target / "templates/_names.tpl").write_text(_NAMES.replace("NAME", wanted.name))
            self.missing.append((wanted.name, str(error)))
        else:
            self.assumes[str(dependency.get("alias") or wanted.name)] = found.assumes
            if found.assumes and finding.about(found.path).get("type") == "library":
                self.assumes[""] = (*self.assumes.get("", ()), *found.assumes)
            self._add(found.path, target, above)

    def _beside(self, original: Path | None, wanted: Wanted) -> finding.Found | None:
        if not (original and wanted.repository.startswith("file://")):
            return None
        path = real(original) / wanted.repository.removeprefix("file://")
        if self._workspace.repository.holds(original):
            path = self._workspace.repository.checked(path)
        return finding.Found(path) if (path / "Chart.yaml").is_file() else None


def _is_self_contained(schema: Path) -> bool:
    """helm would fetch or read whatever a schema refers to."""
    with suppress(ValueError, RecursionError):
        return not any(_references_in(json.loads(schema.read_bytes())))
    return False


def _references_in(value: object) -> Iterator[str]:
    if isinstance(value, list):
        value = dict(enumerate(value))
    for key, inner in value.items() if isinstance(value, dict) else ():
        if not isinstance(inner, str):
            yield from _references_in(inner)
        elif key in ("$ref", "$dynamicRef", "$recursiveRef", "$schema"):
            is_known = inner.startswith("#") or inner.partition("://")[2].rstrip("#") in _DRAFTS
            yield from [] if is_known else [inner]
