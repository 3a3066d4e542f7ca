"""Replaces each HelmRelease, Flux Kustomization, Application and ApplicationSet with the objects that it installs.

It works in rounds, as a cluster does: what one installs may be an installer too, or the values of another.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from chaoskube_faults._inputs import Refused
from chaoskube_faults._kube.api_versions import BUILT_IN

from . import files, repeats
from .argo_cd import application_sets, applications
from .flux import helm_releases, kustomizations
from .helm.rendering import kinds_defined_by
from .installers import InstallerRun
from .manifest import APPLICATION, APPLICATION_SET, FLUX_KUSTOMIZATION, HELM_RELEASE, POD_PATHS, Manifest, Reading
from .repository import real
from .workspace import Workspace, side_by_side

_INSTALL = {
    FLUX_KUSTOMIZATION: kustomizations.install,
    HELM_RELEASE: helm_releases.install,
    APPLICATION: applications.install,
    APPLICATION_SET: application_sets.install,
}
_MOST_INSTALLERS = 5000
_MOST_LEVELS = 20
_MOST_RETURNS = 2  # to the same files: one chart of Applications may serve several levels
# Takes the kind, namespace and name of an object, and the file that asks for it.
type SourceSearch = Callable[[str, str, str, str], Manifest | None]


@dataclass(eq=False)
class _Entry:
    manifest: Manifest
    parent: "_Entry | None" = None
    result: Reading | None = None  # of an installer
    api_versions: tuple[str, ...] = ()  # that it was rendered with
    is_superseded: bool = False

    @property
    def line(self) -> list["_Entry"]:
        """Itself and the installers above it."""
        return [self, *(self.parent.line if self.parent else ())]


def installed(given: Reading, workspace: Workspace, search: SourceSearch) -> Reading:
    """Return what the cluster ends up with. `search` finds an object that lies in the repository and is not in it."""
    seeds = given.manifests
    while True:
        cluster = _Cluster(workspace, search, [_Entry(manifest) for manifest in seeds])
        if cluster.settle():
            break
        # An installer took in some of the given files, perhaps with patches or variables. Its version counts.
        seeds = [entry.manifest for entry in cluster.seeds if not entry.is_superseded]
    whole = Reading()
    whole.add(replace(given, manifests=[]))
    for entry in cluster.entries:
        if entry.result:
            whole.add(replace(entry.result, manifests=[]))
        else:
            whole.manifests.append(entry.manifest)
    return whole


@dataclass
class _Cluster:
    workspace: Workspace
    search: SourceSearch
    seeds: list[_Entry]
    entries: list[_Entry] = field(default_factory=list)
    _by_identity: dict[tuple[str | None, str], _Entry] = field(default_factory=dict)
    _by_name: dict[tuple[str, str, str], Manifest] = field(default_factory=dict)

    def settle(self) -> bool:
        """Run every installer, unless it turns out that a given object must be dropped first."""
        for seed in self.seeds:
            self._add(seed)
        while True:
            versions = self._api_versions()
            if not (batch := self._next_batch(versions)):
                return True
            for entry, result in zip(batch, side_by_side(lambda one: self._run(one, versions), batch), strict=True):  # noqa: B023
                if not entry.line[-1].is_superseded:
                    entry.result, entry.api_versions = result, versions
                    self._admit(entry, result)
            if any(seed.is_superseded for seed in self.seeds):
                return False

    def _next_batch(self, versions: tuple[str, ...]) -> list[_Entry]:
        installers = [entry for entry in self.entries if entry.manifest.kind in _INSTALL]
        files.check_limits("What the repository installs", 0, len(self.entries))
        if len(installers) > _MOST_INSTALLERS:
            raise Refused(
                f"This object expands to more than the limit of {_MOST_INSTALLERS} releases and applications. Audit a "
                "part of the repository at a time."
            )
        if waiting := {entry: self._turn_of(entry.manifest) for entry in installers if not entry.result}:
            first = min(waiting.values())
            return [entry for entry, turn in waiting.items() if turn == first]
        # A chart may refuse to render until another release has brought its CRDs.
        return [
            entry
            for entry in installers
            if entry.result and not entry.result.manifests and entry.api_versions != versions
            if any("helm cannot render" in omission.reason for omission in entry.result.omissions)
        ]

    def _turn_of(self, installer: Manifest) -> tuple[bool, int]:
        """HelmReleases come last, and a Kustomization after those that may bring its source or its variables."""
        references = kustomizations.references_of(installer) if installer.kind == FLUX_KUSTOMIZATION else []
        return installer.kind == HELM_RELEASE, sum(reference not in self._by_name for reference in references)

    def _api_versions(self) -> tuple[str, ...]:
        """The cluster must serve each custom kind that the repository defines or uses."""
        manifests = [entry.manifest for entry in self.entries]
        used = {(one.content["apiVersion"], one.content["kind"]) for one in manifests}
        custom = {f"{version}/{kind}" for version, kind in used if "." in version and version not in BUILT_IN}
        return tuple(sorted({*custom, *kinds_defined_by(manifests)}))

    def _run(self, entry: _Entry, versions: tuple[str, ...]) -> Reading:
        installer = entry.manifest

        def find(kind: str, namespace: str, name: str) -> Manifest | None:
            return self._by_name.get((kind, namespace, name)) or self.search(kind, namespace, name, installer.file)

        work = InstallerRun(installer, self.workspace, find, versions, assumes=list(installer.assumes))
        reading = work.reading
        try:
            _INSTALL[installer.kind](work)
            reading.manifests = [
                one for one in reading.manifests if not self.workspace.repository.excludes(Path(one.file))
            ]
            returns = sum(
                bool(one.result and one.result.used == reading.used) for one in entry.line[1:] if reading.used
            )
            is_endless = returns >= _MOST_RETURNS or len(entry.line) > _MOST_LEVELS
            if is_endless and any(one.kind in _INSTALL for one in reading.manifests):
                raise Refused(
                    "This object installs copies of itself under new names, so following them has no end. Check its "
                    "path."
                )
        except (Refused, OSError) as error:
            cause = f"Cannot read its files: {error.strerror}" if isinstance(error, OSError) else str(error)
            reading.manifests = []
            if cause.startswith("helm cannot render"):  # which may be due to what was assumed
                cause = " ".join([f"{cause.rstrip('.')}.", *work.assumes])
            reading.omissions.append(installer.omitted(cause))
        reading.assume(*work.assumes)
        reading.manifests = [replace(one, cluster=one.cluster or installer.cluster) for one in reading.manifests]
        return reading

    def _admit(self, parent: _Entry, result: Reading) -> None:
        line = parent.line
        produced = {(manifest.kind, manifest.name) for manifest in result.manifests}
        for seed in self.seeds:
            manifest = seed.manifest
            if (manifest.kind, manifest.name) in produced and real(Path(manifest.file)) in result.used:
                seed.is_superseded |= seed not in line
        if any(seed.is_superseded for seed in self.seeds):
            return
        # One that manages itself is there already.
        above = {(entry.manifest.kind, entry.manifest.name, entry.manifest.namespace) for entry in line}
        above |= {(kind, name, "default") for kind, name, _ in above}
        manifests = [one for one in result.manifests if (one.kind, one.name, one.namespace) not in above]
        if any(map(self._clashes, manifests)):  # so the two must be meant for different clusters
            manifests = [
                replace(one, cluster=f"{parent.manifest.title} in {parent.manifest.namespace}") for one in manifests
            ]
        for manifest in manifests:
            known = self._by_identity.get((manifest.cluster, manifest.identity))
            if not (known and manifest.kind in _INSTALL and known.manifest.spec == manifest.spec):
                self._add(_Entry(manifest, parent))

    def _clashes(self, manifest: Manifest) -> bool:
        known = self._by_identity.get((manifest.cluster, manifest.identity))
        return bool(known and manifest.kind in POD_PATHS and repeats.differ(known.manifest, manifest))

    def _add(self, entry: _Entry) -> None:
        manifest = entry.manifest
        self.entries.append(entry)
        self._by_identity.setdefault((manifest.cluster, manifest.identity), entry)
        self._by_name.setdefault((manifest.content["kind"], manifest.namespace, manifest.name), manifest)
        if manifest.content["kind"] == "ArtifactGenerator" and isinstance(manifest.spec, dict):
            for artifact in manifest.spec["artifacts"] if isinstance(manifest.spec.get("artifacts"), list) else ():
                if isinstance(artifact, dict):  # it is asked for by the name of what it makes
                    self._by_name["ArtifactGenerator", manifest.namespace, str(artifact.get("name"))] = manifest
