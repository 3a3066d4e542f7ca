"""Builds the path of a Flux Kustomization, with the fields that Flux adds to the kustomization there."""

from pathlib import Path

from pydantic import Field

from chaoskube_faults._inputs import Refused
from chaoskube_faults._sources import files, folders
from chaoskube_faults._sources.helm.values import ENCRYPTED
from chaoskube_faults._sources.installers import InstallerRun, SpecFields, parsed
from chaoskube_faults._sources.kustomize import building
from chaoskube_faults._sources.kustomize.staging import Additions
from chaoskube_faults._sources.manifest import Json, Manifest, Omission
from chaoskube_faults._sources.postponing.kustomizations import postponed
from chaoskube_faults._sources.repository import matcher, real

from . import sources
from .sources import Reference
from .variables import Variables


class _Holder(Reference):
    optional: bool = False


class _PostBuild(SpecFields):
    substitute: dict[str, str] = Field(default_factory=dict)
    substitute_from: list[_Holder] = Field(default_factory=list)


class _Spec(sources.Delivery):
    source_ref: Reference
    path: str = ""
    name_prefix: str = ""
    name_suffix: str = ""
    components: list[str] = Field(default_factory=list)
    ignore_missing_components: bool = False
    patches: list[Json] = Field(default_factory=list)
    patches_strategic_merge: list[Json] = Field(default_factory=list)  # before Flux 2.0
    images: list[Json] = Field(default_factory=list)
    post_build: _PostBuild = Field(default_factory=_PostBuild)


def references_of(kustomization: Manifest) -> list[tuple[str, str, str]]:
    """Return the kind, namespace and name of each object that it reads, which another Kustomization may install."""
    try:
        spec = parsed(_Spec, kustomization.spec, kustomization)
    except Refused:  # installing it will tell
        return []
    references = [spec.source_ref, *spec.post_build.substitute_from]
    return [(one.kind, one.namespace or kustomization.namespace, one.name) for one in references]


def install(work: InstallerRun) -> None:
    spec = parsed(_Spec, work.installer.spec, work.installer)
    root, folder = sources.locate(spec.source_ref, spec.path, work)
    if work.is_left_out(folder):
        return
    if not folder.is_dir():
        raise Refused(f"The Kustomization's path {folder} is not a folder. Check spec.path.")
    fields = {
        "namespace": spec.target_namespace,
        "namePrefix": spec.name_prefix,
        "nameSuffix": spec.name_suffix,
        "components": [one for one in spec.components if not spec.ignore_missing_components or (folder / one).exists()],
        "patches": [*spec.patches, *({"patch": files.as_json(one).decode()} for one in spec.patches_strategic_merge)],
        "images": spec.images,
    }
    resources = None if folders.kustomization_in(folder) else _scanned(folder, root, spec, work)
    additions = Additions(work.installer, {key: value for key, value in fields.items() if value}, resources)
    if resources != [] or spec.components:
        reading = postponed(folder, work.workspace, additions) or building.build(
            folder, work.workspace, work.reading.used, additions, _variables(spec.post_build, work).fill
        )
        reading.manifests = [spec.delivered(manifest) for manifest in reading.manifests]
        work.reading.add(reading)


def _scanned(folder: Path, root: Path, spec: _Spec, work: InstallerRun) -> list[Path | Manifest]:
    """Return what Flux lists for a folder with no kustomization: each manifest, and each folder that has one."""
    repository, patterns = work.workspace.repository, sources.source_of(spec.source_ref, work).ignore
    if not patterns and (ignore := root / ".sourceignore").is_file():
        patterns = files.content_of(repository.checked(ignore)).decode(errors="replace")
    is_ignored = matcher(patterns.splitlines())
    found = folders.contents_of(
        folder,
        repository,
        enters=lambda path: not folders.kustomization_in(path) and not folders.is_chart(path),
        suffixes=(".yaml", ".yml"),
    )
    work.reading.omissions += [
        Omission(name=str(path), file=str(path), reason=cause) for path, cause in found.unreadable.items()
    ]
    listed = [file for file in found.files if files.may_hold_objects(files.content_of(file))]
    top = f"{real(root)}/"
    return [
        path
        for path in sorted([*listed, *found.kustomizations])
        if not is_ignored(real(path / "kustomization.yaml" if path.is_dir() else path).as_posix().removeprefix(top))
    ]


def _variables(post_build: _PostBuild, work: InstallerRun) -> Variables:
    variables = Variables()
    entries = []
    for reference in post_build.substitute_from:
        if holder := reference.find(work):
            entries += [(name, value, str(reference)) for name, value in sources.data_of(holder).items()]
            work.assumes += holder.assumes
        else:
            variables.absent.append(str(reference))
    for name, value, title in [*entries, *((*pair, "") for pair in post_build.substitute.items())]:
        variables.encrypted.pop(name, None)
        if ENCRYPTED in value:
            variables.encrypted[name] = title or work.installer.title
        else:
            variables.values[name] = value.replace("\n", "")
    return variables
