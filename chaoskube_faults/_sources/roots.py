"""Reads a path. In a folder it finds the roots: the files, kustomizations and charts that nothing else takes in.

What takes in what is known only once it is built. So the likeliest roots are read first, and one is dropped again if a
later one turns out to take it in. What runs helm and kustomize is imported only once a chart or a kustomization is met.
"""

import os
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.documents import SUFFIXES

from . import checks, files, folders
from .kustomize import settings
from .manifest import FLUX_KUSTOMIZATION, INSTALLERS, Manifest, Omission, Reading
from .repository import real
from .workspace import Workspace, side_by_side

_NAMES_PATHS = re.compile(rb"kustomize\.toolkit\.fluxcd\.io/v|\bkind[\"']?: *[\"']?Application(Set)?\b")
_INSTALLS = re.compile(_NAMES_PATHS.pattern + rb"|\bkind[\"']?: *[\"']?HelmRelease\b")
_PARTS_OF_A_CHART = ("templates", "charts", "crds", "ci", "tests")
_MOST_READINGS = 3  # of one root, if roots keep taking each other in


@dataclass
class Root:
    path: Path
    reading: Reading
    environment: Path | None = None  # if it is an overlay, or belongs to a cluster
    is_bare_chart: bool = False  # so the options for charts were used
    has_installers: bool = False


@dataclass(frozen=True)
class _Candidate:
    """A kustomization, a chart, or the plain files of one folder."""

    path: Path
    files: tuple[Path, ...] = ()

    @property
    def members(self) -> set[Path]:
        return set(map(real, self.files or [self.path]))


@dataclass
class Reader:
    workspace: Workspace
    follows_installers: bool = True
    looks_below_generators: bool = False  # a repository may have a chart or a kustomization at its top
    _files: list[Path] = field(default_factory=list)  # in which an installer's source or values may lie

    def read(self, path: Path) -> list[Root]:
        """Read a path that the user named, which must be readable. Inside a folder, what is not becomes an omission."""
        try:
            if path.name in ("Chart.yaml", *folders.KUSTOMIZATION_NAMES) and path.is_file():
                return [self._root(_Candidate(path.parent), Reading(), is_named=True)]
            if path != files.STDIN and path.exists() and _is_generator(path):
                return self._read_generator(path)
            if path != files.STDIN and path.is_dir():
                return self._read_folder(path)
            name = files.name_of(path)
            documents = files.documents_of(files.content_of(path), name, generated=not path.is_file())
        except OSError as error:
            raise Refused(f"Cannot read {path}: {error.strerror}") from error
        return [self._followed(Root(path, Reading(files.objects_in(documents, name))), is_named=True)]

    def _read_generator(self, path: Path) -> list[Root]:
        """Read a chart or a kustomization, with the roots below it that it does not take in."""
        root = self._root(_Candidate(path), Reading(), is_named=True)
        options = self.workspace.options
        is_configured = root.is_bare_chart and (options.values or options.set_values or options.release)
        if is_configured or not self.looks_below_generators or not path.is_dir():
            return [root]
        own = {path / name for name in _PARTS_OF_A_CHART if root.is_bare_chart}
        found = folders.contents_of(
            path, self.workspace.repository, enters=lambda one: one not in own and not folders.is_chart(one)
        )
        self._files += found.files
        below = [one for one in found.kustomizations if one != path]
        installers: dict[Path, list[Path]] = {}
        for file in found.files:
            if set(below).isdisjoint(file.parents) and _INSTALLS.search(_content_of(file)):
                installers.setdefault(file.parent, []).append(file)
        candidates = [_Candidate(folder, tuple(some)) for folder, some in installers.items()]
        candidates += [_Candidate(one) for one in [*below, *found.charts] if one != path and one not in own]
        others = [
            one for one in candidates if _unused_part(one, root.reading.used) and not self._why_never_a_root(one, path)
        ]
        roots = self._outermost([_Candidate(path), *others], path) if others else [root]
        unread = [_unread(one, cause) for one, cause in found.unreadable.items() if one.is_dir() and one not in own]
        return [*roots, Root(path, Reading(omissions=unread))] if unread else roots

    def _read_folder(self, folder: Path) -> list[Root]:
        found = folders.contents_of(folder, self.workspace.repository, enters=lambda path: not folders.is_chart(path))
        self._files += found.files
        built = set(found.kustomizations)
        plain: dict[Path, list[Path]] = {}
        for file in (file for file in found.files if built.isdisjoint(file.parents)):
            plain.setdefault(file.parent, []).append(file)
        files.check_limits(str(folder), sum(file.stat().st_size for some in plain.values() for file in some), 0)
        rest = Reading(skipped=found.skipped, omissions=[_unread(*pair) for pair in found.unreadable.items()])
        candidates = [_Candidate(path, tuple(some)) for path, some in plain.items()]
        candidates += map(_Candidate, [*found.kustomizations, *found.charts])
        skipped = {one: why for one in candidates if (why := self._why_never_a_root(one, folder))}
        roots = self._outermost([one for one in candidates if one not in skipped], folder)
        used = {path for root in roots for path in root.reading.used}
        rest.skipped += [f"{one.path} ({why})" for one, why in skipped.items() if real(one.path) not in used]
        rest.skipped += [
            f"{file} (no kustomization lists it)"
            for file in found.files
            if file.parent not in plain and real(file) not in used and file.name not in folders.KUSTOMIZATION_NAMES
            if not any(one.path in file.parents for one in skipped) and files.may_hold_objects(_content_of(file))
        ]
        return [Root(folder, rest), *roots]

    def _why_never_a_root(self, candidate: _Candidate, top: Path) -> str | None:
        path, repository = candidate.path, self.workspace.repository
        if candidate.files:
            return None
        if folders.kustomization_in(path):
            is_component = settings.is_component(path, repository)
            return "a kustomize component that no kustomization here uses" if is_component else None
        from .helm import finding

        if repository.holds(path / "Chart.yaml") and finding.about(path).get("type") == "library":
            return "a library chart"
        stores = [store for store in map(real, self.workspace.options.charts) if real(top) in store.parents]
        is_stored = any(real(path).is_relative_to(store) for store in stores)
        if is_stored and any(re.search(rb"kind: *(HelmRelease|Application)", _content_of(one)) for one in self._files):
            return "a chart under --charts that nothing here installs"
        return None

    def _outermost(self, candidates: list[_Candidate], top: Path) -> list[Root]:
        turns = self._turns_of(candidates, top)
        kept: dict[_Candidate, tuple[_Candidate, Root]] = {}  # with the part of each that was read
        readings: Counter[_Candidate] = Counter()
        while True:
            used = {path for _, root in kept.values() for path in root.reading.used}
            waiting = {one: part for one in candidates if one not in kept and (part := _unused_part(one, used))}
            if not waiting:
                return _in_clusters([kept[one][1] for one in sorted(kept, key=lambda one: one.path)], top)
            first = min(turns[one] for one in waiting)
            batch = [one for one in waiting if turns[one] == first]
            for one, root in zip(
                batch, side_by_side(self._root_or_omission, map(waiting.__getitem__, batch)), strict=True
            ):
                members = waiting[one].members
                if members.isdisjoint(used):
                    taken = root.reading.used - members
                    used |= taken
                    for other in [other for other, (part, _) in kept.items() if not taken.isdisjoint(part.members)]:
                        if readings[other] < _MOST_READINGS:
                            del kept[other]
                    readings[one] += 1
                    kept[one] = waiting[one], root

    def _turns_of(self, candidates: list[_Candidate], top: Path) -> dict[_Candidate, tuple[int, ...]]:
        """Put first what names other paths, from the top down, and last what a kustomization names."""
        repository = self.workspace.repository
        parts_in = cache(lambda path: settings.parts_in(path, repository))
        named = {part for one in candidates if not one.files for part in parts_in(real(one.path))}

        def names_paths(candidate: _Candidate) -> bool:
            pending, seen = list(candidate.members), set()
            if not candidate.files and not folders.kustomization_in(candidate.path):
                pending = [path for path in candidate.path.glob("templates/*") if repository.holds(path)]
            while pending:
                seen.add(path := pending.pop())
                if path.suffix.lower() in SUFFIXES and _NAMES_PATHS.search(_content_of(path)):
                    return True
                pending += parts_in(path) - seen if path.is_dir() else ()
            return False

        def turn_of(candidate: _Candidate) -> tuple[int, ...]:
            if candidate.members <= named:
                return (3,)
            if self.follows_installers and names_paths(candidate):
                return 0, not _cluster_of(candidate.path, top), not candidate.files, len(candidate.path.parts)
            return (1,) if candidate.files or folders.kustomization_in(candidate.path) else (2,)

        return {candidate: turn_of(candidate) for candidate in candidates}

    def _root_or_omission(self, candidate: _Candidate) -> Root:
        reading = Reading()
        try:
            return self._root(candidate, reading, is_named=False)
        except (Refused, OSError) as error:
            cause = f"Cannot read {candidate.path}: {error.strerror}" if isinstance(error, OSError) else str(error)
            failed = Reading(omissions=[_unread(candidate.path, cause)], used=reading.used)
            return Root(candidate.path, failed, is_bare_chart=folders.is_chart(candidate.path))

    def _root(self, candidate: _Candidate, reading: Reading, *, is_named: bool) -> Root:
        root = Root(path := candidate.path, reading)
        if candidate.files:
            for file in candidate.files:
                reading.add(_read_file(file))
        elif folders.kustomization_in(path):
            from .kustomize import building
            from .postponing.kustomizations import postponed

            bases = settings.parts_in(path, self.workspace.repository)
            if any(not base.is_relative_to(real(path)) for base in bases):
                root.environment = path
            placeholder = postponed(path, self.workspace) if root.environment else None
            reading.add(placeholder or building.build(path, self.workspace, reading.used))
        else:
            from .helm import rendering

            reading.add(rendering.render(rendering.release_of(path, self.workspace), self.workspace))
            root.is_bare_chart = True
        return self._followed(root, is_named=is_named)

    def _followed(self, root: Root, *, is_named: bool) -> Root:
        """Run its installers, and check the fields of every object."""
        reading, repository = root.reading, self.workspace.repository
        if not self.follows_installers:
            return root
        given = [one for one in reading.manifests if not repository.excludes(Path(one.file))]
        reading.manifests = [
            checks.with_defaults_if_installer(one).placed_in(self.workspace.options.namespace) for one in given
        ]
        if is_named:
            reading.manifests = [checks.checked(manifest) for manifest in reading.manifests]
        if kinds := {manifest.kind for manifest in reading.manifests} & set(INSTALLERS):
            from .installing import installed  # slow to import, and most inputs have no installer

            reading = installed(reading, self.workspace, self._search)
            root = replace(root, reading=reading, has_installers=True)
            if FLUX_KUSTOMIZATION in kinds:
                root.environment = root.path
        elif is_named:
            return root
        unchecked, reading.manifests = reading.manifests, []
        for manifest in unchecked:
            try:
                reading.manifests.append(checks.checked(manifest.placed_in(self.workspace.options.namespace)))
            except Refused as error:
                reading.omissions.append(manifest.omitted(". ".join([str(error), *manifest.assumes])))
        return root

    def _search(self, kind: str, namespace: str, name: str, near: str) -> Manifest | None:
        """Find an object among the plain files: the one that lies nearest, and not in another cluster's folder."""
        key = ("objects", kind, name, len(self._files))
        found: dict[int, list[Manifest]] = {}
        for manifest in self.workspace.once(key, lambda: self._objects_named(kind, name)):
            here, there = real(Path(near)).parent, real(Path(manifest.file)).parent
            is_in_reach = _cluster_of(there, top := Path(here.anchor)) in (None, _cluster_of(here, top))
            if is_in_reach and manifest.content["metadata"].get("namespace", namespace) == namespace:
                found.setdefault(len(os.path.commonpath([here, there])), []).append(manifest)
        nearest = found[max(found)] if found else []
        if not nearest or any(other.content != nearest[0].content for other in nearest):
            return None
        return nearest[0].assuming(f"{nearest[0].title} is taken from {nearest[0].file}.")

    def _objects_named(self, kind: str, name: str) -> list[Manifest]:
        contents = self.workspace.once(("contents", len(self._files)), lambda: list(map(_content_of, self._files)))
        words = kind.encode(errors="replace"), name.encode(errors="replace")
        return [
            manifest
            for file, content in zip(self._files, contents, strict=True)
            if all(word in content for word in words)
            for manifest in self.workspace.once(("objects", file), partial(_read_file, file)).manifests
            if (manifest.content["kind"], manifest.name) == (kind, name)
        ]


def _is_generator(path: Path) -> bool:
    return folders.is_chart(path) or bool(folders.kustomization_in(path))


def _unused_part(candidate: _Candidate, used: set[Path]) -> _Candidate | None:
    if not candidate.files:
        return None if real(candidate.path) in used else candidate
    unused = tuple(file for file in candidate.files if real(file) not in used)
    return replace(candidate, files=unused) if unused else None


def _in_clusters(roots: list[Root], top: Path) -> list[Root]:
    """Give each root in a cluster's folder that folder as its environment."""
    clusters = {_cluster_of(root.path, top) for root in roots if root.has_installers} - {None}
    for root in roots:
        if (cluster := _cluster_of(root.path, top)) in clusters:
            root.environment = cluster
    return roots


def _cluster_of(path: Path, top: Path) -> Path | None:
    """Return the folder around the path that `flux bootstrap` filled, or that lies in `clusters`."""
    around = [folder for folder in (path, *path.parents) if folder.is_relative_to(top)]
    bootstrapped = (folder for folder in around if (folder / "flux-system/gotk-sync.yaml").exists())
    return next(bootstrapped, None) or next((one for one in around if real(one).parent.name == "clusters"), None)


def _content_of(file: Path) -> bytes:
    try:
        return files.content_of(file) if file.is_file() else b""
    except Refused:  # reading it will tell
        return b""


def _read_file(file: Path) -> Reading:
    try:
        manifests = files.manifests_in(file)
    except Refused as error:
        return Reading(omissions=[_unread(file, str(error))])
    return Reading(manifests) if manifests else Reading(skipped=[f"{file} (no Kubernetes object)"])


def _unread(path: Path, cause: str) -> Omission:
    return Omission(name=str(path), file=str(path), reason=cause)
