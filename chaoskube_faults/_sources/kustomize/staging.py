"""Copies a kustomization, and all that it names, into a folder of ours.

Each path in the copy is one that we wrote. So kustomize reads nothing outside the repository, fetches nothing without
--fetch and runs no plugin, and Flux's and Argo CD's additions need no change to the user's files.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain, repeat
from pathlib import Path
from typing import Any

from chaoskube_faults._inputs import Refused
from chaoskube_faults._kube.model import KINDS
from chaoskube_faults._sources import files, folders
from chaoskube_faults._sources.manifest import Json, Manifest, Omission, Reading
from chaoskube_faults._sources.repository import real, without_credentials
from chaoskube_faults._sources.workspace import Workspace

from . import helm_charts, origins, settings
from .settings import folded, list_at

STAGED = re.compile(r"""[^\s'"]*_staged_(\d+)""")
_REMOTE = re.compile(r"(git::)?(https?://|ssh://|[a-z][a-z0-9-]*@[\w.-]+[:/]|github\.com[:/])", re.IGNORECASE)
_MAX_KUSTOMIZATIONS = 2000
_MAX_DEPTH = 50
_MAX_BYTES = 4 * files.MAX_BYTES
_HEADER = ("apiversion", "kind", "metadata", "items")
_PATCHES = ("patches", "patchesJson6902", "patchesStrategicMerge")


@dataclass(frozen=True)
class Additions:
    """What a Flux or Argo CD object adds to a kustomization, in kustomize's own fields."""

    asked_by: Manifest
    fields: Json = field(default_factory=dict)
    resources: list[Path | Manifest] | None = None  # in place of a kustomization's file


class StagingArea:
    def __init__(self, workspace: Workspace, used: set[Path], build: Callable[[Path], list[Json]]) -> None:
        self.folder = workspace.new_folder()
        self.sources: list[Path | Manifest] = []  # of each staged file and kustomization, by its number
        self.patches: list[origins.Patch] = []  # in the order in which they are applied
        self.reading = Reading(used=used)  # with what had to be left out
        self.is_remote = False
        self.workspace, self.build = workspace, build
        self._kustomizations = self._bytes = 0

    def add(
        self, folder: Path, additions: Additions | None = None, above: tuple[Path, ...] = (), first: int | None = None
    ) -> Path:
        """Stage a kustomization, and return its copy. A component also patches the files from the number `first`."""
        self._kustomizations += 1
        if real(folder) in above:
            raise Refused(f"{folder} includes itself, through {above[-1].name}")
        if self._kustomizations > _MAX_KUSTOMIZATIONS or len(above) > _MAX_DEPTH:
            raise Refused(f"it includes more than {_MAX_KUSTOMIZATIONS} kustomizations, or more than {_MAX_DEPTH} deep")
        file = None
        if not additions or additions.resources is None:
            if not (file := folders.kustomization_in(folder)):
                raise Refused(f"{folder} has no kustomization.yaml")
            self._checked(file)
            self.reading.used.add(real(folder))
            above = (*above, real(folder))
        first = len(self.sources) if first is None else first
        copy = self.folder / self._name_for(file or folder / "kustomization.yaml")
        copy.mkdir()
        content = _Rewriter(self, folder, file, copy, above, first).rewritten(additions)
        if copy.name == "_staged_0":
            content["buildmetadata"] = ["originAnnotations"]  # kustomize then says where each object came from
        (copy / "kustomization.yaml").write_bytes(files.as_json(content))
        return copy

    def file(self, source: Path | Manifest, copy: Path, content: bytes | None = None) -> str:
        """Stage a file or an object for the kustomization `copy`, and return the path to write there."""
        if content is None:
            content = self.read(source) if isinstance(source, Path) else files.as_json(source.content)
        self._bytes += len(content)
        if self._bytes > _MAX_BYTES:
            raise Refused(f"it includes more than the limit of {_MAX_BYTES >> 20} MiB")
        name = f"{self._name_for(source)}/{source.name if isinstance(source, Path) else 'object.yaml'}"
        (copy / name).parent.mkdir()
        (copy / name).write_bytes(content)
        return name

    def read(self, path: Path) -> bytes:
        if not (checked := self._checked(path)).is_file():
            raise Refused(f"there is no file {checked}")
        return files.content_of(checked)

    def _checked(self, path: Path) -> Path:
        checked = self.workspace.repository.checked(path)
        self.reading.used.add(real(checked))
        return checked

    def _name_for(self, source: Path | Manifest) -> str:
        self.sources.append(source)
        return f"_staged_{len(self.sources) - 1}"


@dataclass
class _Rewriter:
    """Rewrites the paths in one kustomization."""

    stage: StagingArea
    folder: Path
    file: Path | None
    copy: Path
    above: tuple[Path, ...]
    first: int

    def rewritten(self, additions: Additions | None) -> Json:
        own = settings.read(self.file) if self.file else {}
        added = folded(additions.fields, "") if additions else {}
        content = own | {key: self._joined(own, key, value) for key, value in added.items()}
        if content.pop("helmchartinflationgenerator", None):
            raise Refused(f"{self.file}: write helmCharts in place of helmChartInflationGenerator")
        names = [*self._list(content, "resources"), *self._list(content, "bases")]
        resources = [*(additions.resources or [] if additions else []), *map(str, names), *self._charts(content)]
        for key in ("bases", "helmcharts", "helmglobals", "buildmetadata"):
            content.pop(key, None)
        content["resources"] = [name for entry in resources for name in self._part(entry, None)]
        components = map(str, self._list(content, "components"))
        content["components"] = [name for entry in components for name in self._part(entry, self.first)]
        for key in ("generators", "transformers", "validators"):
            content[key] = [name for entry in self._list(content, key) for name in self._plugins(str(entry), key)]
        reach = range(self.first, len(self.stage.sources))
        for key in (*_PATCHES, "replicas"):
            for entry, place in zip(self._list(content, key), self._places(key, additions), strict=False):
                self.stage.patches += self._patches(key, entry, *place, reach)
        for key in ("configMapGenerator", "secretGenerator", "patches", "patchesJson6902", "replacements"):
            content[key.casefold()] = [self._with_files(entry) for entry in self._list(content, key)]
        for key in ("crds", "configurations", "patchesStrategicMerge"):
            content[key.casefold()] = [self._file_or_text(entry) for entry in self._list(content, key)]
        if "openapi" in content:
            content["openapi"] = self._with_files(content["openapi"])
        return content

    def _list(self, content: Json, key: str) -> list[Any]:
        return list_at(content, key, self.file)

    def _joined(self, own: Json, key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return (own[key] if isinstance(own.get(key), dict) else {}) | value
        if key in ("images", "replicas"):  # an entry changes the one of its name
            by_name: dict[str, Json] = {}
            for entry in (folded(one, f"{self.file}: an entry of {key}") for one in [*self._list(own, key), *value]):
                earlier = by_name.get(name := str(entry.get("name")), {})
                stale = ("newtag", "digest") if entry.keys() & {"newtag", "digest"} else ()
                by_name[name] = {field: old for field, old in earlier.items() if field not in stale} | entry
            return list(by_name.values())
        return [*self._list(own, key), *value] if isinstance(value, list) else value

    def _places(self, key: str, additions: Additions | None) -> Iterator[tuple[str, int | None]]:
        """Yield the place of each entry of a list: the file's own come first."""
        own = [(str(self.file), line) for line in settings.lines_of(self.file, key)] if self.file else []
        return chain(
            own, repeat((additions.asked_by.file, additions.asked_by.line) if additions else (str(self.file), 1))
        )

    def _part(self, entry: str | Path | Manifest, first: int | None) -> list[str]:
        if isinstance(entry, Manifest):
            return [self.stage.file(entry, self.copy)]
        if isinstance(entry, str) and _REMOTE.match(entry):
            if self.stage.workspace.options.fetch:
                self.stage.is_remote = True
                return [entry]
            self._leave_out(
                without_credentials(entry),
                "This entry of the kustomization is a remote base. Add --fetch to let kustomize fetch it.",
            )
            return []
        path = self.stage.workspace.repository.checked(self.folder / entry if isinstance(entry, str) else entry)
        if path.is_dir():
            return [f"../{self.stage.add(path, None, self.above, first).name}"]
        return [self.stage.file(path, self.copy)]

    def _charts(self, content: Json) -> Iterator[Manifest]:
        for one, (_, line) in zip(self._list(content, "helmCharts"), self._places("helmCharts", None), strict=False):
            entry, used = folded(one, f"{self.file}: an entry of helmCharts"), self.stage.reading.used
            try:
                reading = helm_charts.render(entry, content, self.file or self.folder, line, self.stage.workspace, used)
            except Refused as error:
                self._leave_out(f"{self.folder}/charts/{entry.get('name')}", str(error), line)
            else:
                self.stage.reading.omissions += reading.omissions
                used |= reading.used
                yield from reading.manifests

    def _plugins(self, entry: str, key: str) -> Iterator[str]:
        """Stage the settings of kustomize's built-in generators and transformers, and leave out all others."""
        if _REMOTE.match(entry):
            self._leave_out(
                without_credentials(entry), f"Remote {key} are never fetched. Copy the file into the repository."
            )
            return
        if not (configs := files.mappings_in(entry.encode(errors="replace"))):
            path = self.stage.workspace.repository.checked(self.folder / entry)
            if path.is_dir():
                configs = self.stage.build(self.stage.add(path, None, self.above))
            else:
                documents = files.documents_of(self.stage.read(path), str(path), generated=True)
                configs = [document.content for document in files.entries_of(documents)]
        for config in configs:
            fields = folded(config, f"{self.file}: an entry of {key}")
            kind, metadata = str(fields.get("kind")), folded(fields.get("metadata", {}), f"{self.file}: metadata")
            if fields.get("apiversion") == "builtin" and not kind.startswith("Helm") and not kind.endswith("List"):
                # Annotations could turn it into a function, which is a program.
                header = {"apiVersion": "builtin", "kind": kind, "metadata": {"name": metadata.get("name")}}
                if metadata.get("namespace"):
                    header["metadata"] = {"name": metadata.get("name"), "namespace": metadata["namespace"]}
                own = {name: value for name, value in config.items() if str(name).casefold() not in _HEADER}
                content = files.as_json(self._with_files(own) | header)
                yield self.stage.file(self.file or self.folder, self.copy, content)
            else:
                name = f"{kind.lower()}/{metadata.get('name')}"
                self._leave_out(
                    name,
                    "This entry of the kustomization is a kustomize plugin, and the audit runs no program from a "
                    "repository. Run kustomize yourself, and audit its output.",
                )

    def _leave_out(self, name: str, reason: str, line: int | None = None) -> None:
        self.stage.reading.omissions.append(Omission(name=name, reason=reason, file=str(self.file), line=line))

    def _patches(self, key: str, entry: Any, file: str, line: int | None, reach: range) -> Iterator[origins.Patch]:
        if not isinstance(entry, dict):
            entry = {"patch" if _is_text(entry) else "path": entry}
        fields = folded(entry, "")
        target = folded(fields.get("target", {}), f"{file}: a patch's target")
        if key == "replicas":
            for kind in (name for name, one in KINDS.items() if one.is_controller and one.has_a_scale):
                yield origins.Patch(kind, str(fields.get("name")), file, line, reach)
        elif fields.get("path"):
            path = self._local(fields["path"])
            yield from origins.patches_in(self.stage.read(path), target, str(path), None, reach)
        else:
            yield from origins.patches_in(str(fields.get("patch")).encode(errors="replace"), target, file, line, reach)

    def _with_files(self, entry: Any) -> Json:
        """Rewrite each field in which a patch, a generator or a transformer can name a file."""
        fields = folded(entry, f"{self.file}: a patch, a generator or a transformer")
        for key in fields.keys() & {"path", "env", "targetfilepath"}:
            fields[key] = self._file(fields[key]) if fields[key] else ""
        for key, rewrite in [
            ("envs", self._file),
            ("files", self._keyed_file),
            ("paths", self._file_or_text),
            ("replacements", self._with_files),
        ]:
            if key in fields:
                fields[key] = [rewrite(inner) for inner in self._list(fields, key)]
        spellings = {str(key).casefold(): key for key in entry}  # some transformers do mind the case
        return {spellings[key]: value for key, value in fields.items()}

    def _keyed_file(self, entry: object) -> str:
        key, _, name = str(entry).rpartition("=")
        return f"{key or Path(name).name}={self._file(name)}"

    def _file_or_text(self, entry: object) -> str:
        if _is_text(entry):
            return self.stage.file(self.file or self.folder, self.copy, str(entry).encode(errors="replace"))
        return self._file(entry)

    def _file(self, name: object) -> str:
        return self.stage.file(self._local(name), self.copy)

    def _local(self, name: object) -> Path:
        if _REMOTE.match(str(name)):
            raise Refused(
                f"{without_credentials(str(name))} is never fetched: only a base may be remote. Copy it into the "
                "repository."
            )
        return self.stage.workspace.repository.checked(self.folder / str(name))


def _is_text(entry: object) -> bool:
    return "\n" in str(entry) or str(entry).lstrip().startswith("{")
