"""Resolves what Flux's objects refer to: a git repository, a chart repository, a ConfigMap or a Secret."""

import base64
import os
from dataclasses import replace
from pathlib import Path, PurePosixPath

from pydantic import Field

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.redaction import OUTPUT
from chaoskube_faults._sources.helm.values import ENCRYPTED
from chaoskube_faults._sources.installers import InstallerRun, SpecFields, parsed
from chaoskube_faults._sources.manifest import Manifest
from chaoskube_faults._sources.repository import without_credentials

BOOTSTRAP = "flux-system"  # the name and namespace of the source that holds Flux's own cluster folder


class Reference(SpecFields):
    kind: str
    name: str
    namespace: str = ""

    def find(self, work: InstallerRun) -> Manifest | None:
        return work.find(self.kind, self.namespace or work.installer.namespace, self.name)

    def __str__(self) -> str:
        return f"{self.kind.lower()}/{self.name}"


class _Revision(SpecFields):
    branch: str = ""
    tag: str = ""
    semver: str = ""
    name: str = ""
    commit: str = ""
    digest: str = ""


class Source(SpecFields):
    url: str = ""
    ref: _Revision = Field(default_factory=_Revision)
    insecure: bool = False
    ignore: str = ""


class _Named(SpecFields):
    name: str


class _KubeConfig(SpecFields):
    secret_ref: _Named | None = None
    config_map_ref: _Named | None = None


class _Metadata(SpecFields):
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)


class Delivery(SpecFields):
    """The fields that a Kustomization and a HelmRelease share."""

    target_namespace: str = ""
    kube_config: _KubeConfig | None = None
    common_metadata: _Metadata = Field(default_factory=_Metadata)

    def delivered(self, manifest: Manifest) -> Manifest:
        metadata = manifest.content["metadata"]
        for key, common in self.common_metadata.model_dump().items():
            if common and isinstance(own := metadata.get(key) or {}, dict):
                metadata = metadata | {key: own | common}
        remote = self.kube_config and (self.kube_config.secret_ref or self.kube_config.config_map_ref)
        return replace(
            manifest, content=manifest.content | {"metadata": metadata}, cluster=remote.name if remote else None
        )


class _Copy(SpecFields):
    origin: str = Field(alias="from")
    to: str
    strategy: str = "Overwrite"


class _Artifact(SpecFields):
    name: str
    copies: list[_Copy] = Field(alias="copy")


class _Aliased(Reference):
    alias: str


class _ArtifactGenerator(SpecFields):
    sources: list[_Aliased]
    artifacts: list[_Artifact]


def source_of(reference: Reference, work: InstallerRun) -> Source:
    """Return its source, or one with no URL if it is not defined here."""
    found = reference.find(work)
    return parsed(Source, found.spec, found) if found else Source()


def locate(reference: Reference, path: str, work: InstallerRun) -> tuple[Path, Path]:
    """Return the root of this repository and the source's `path` in it, or refuse a source that is elsewhere."""
    if reference.kind == "ExternalArtifact":
        reference, path = _before_copying(reference, path, work)
    root = _root_of(reference, path, work)
    return root, work.workspace.repository.checked(root / path.strip("/"))


def _root_of(reference: Reference, path: str, work: InstallerRun) -> Path:
    source = source_of(reference, work)
    if reference.kind != "GitRepository":
        if reference.name != BOOTSTRAP:
            origin = f"{reference} ({without_credentials(source.url)})" if source.url else reference
            raise Refused(
                f"This Flux object installs manifests from {origin}, which is never fetched. Audit them where they are "
                "made."
            )
        return work.root_of(None, path)
    if not source.url and reference.name != BOOTSTRAP and not path.strip("./"):
        raise Refused(
            f"This Flux object installs all of {reference}, which is not defined here. Audit that repository too."
        )
    own = source_of(Reference(kind=reference.kind, name=BOOTSTRAP, namespace=BOOTSTRAP), work)
    ref = source.ref
    return work.root_of(
        source.url or None, path, ref.commit or ref.name or ref.semver or ref.tag or ref.branch, own.url
    )


def _before_copying(reference: Reference, path: str, work: InstallerRun) -> tuple[Reference, str]:
    """Follow an ArtifactGenerator that copies whole folders and keeps them as they lie to each other."""
    if generator := work.find("ArtifactGenerator", reference.namespace or work.installer.namespace, reference.name):
        spec = parsed(_ArtifactGenerator, generator.spec, generator)
        copies = [copy for artifact in spec.artifacts if artifact.name == reference.name for copy in artifact.copies]
        moves = [move for copy in copies if (move := _move_of(copy))]
        wanted = PurePosixPath("@artifact", os.path.normpath(path.strip("/") or "."))
        if len(moves) == 1 and moves[0][1].is_relative_to(wanted):  # Flux finds nothing else there
            wanted = moves[0][1]
        are_alike = len(moves) == len(copies) and all(
            os.path.relpath(origin, moves[0][0]) == os.path.relpath(target, moves[0][1]) for origin, target in moves
        )
        for origin, target in moves if are_alike else ():
            for source in spec.sources:
                if wanted.is_relative_to(target) and origin.parts[0] == f"@{source.alias}":
                    source.namespace = source.namespace or generator.namespace
                    return source, "/".join([*origin.parts[1:], *wanted.relative_to(target).parts])
    raise Refused(
        f"This Flux object installs from {reference}, whose content is unknown: the audit follows only an "
        "ArtifactGenerator that is in the input and copies whole folders. Audit the source folders directly."
    )


def _move_of(copy: _Copy) -> tuple[PurePosixPath, PurePosixPath] | None:
    """Return a folder and the folder that it becomes. As for cp, `a/` is copied into its target, and `a/**` onto it."""
    origin, target = PurePosixPath(copy.origin), PurePosixPath(copy.to)
    if copy.strategy != "Overwrite" or not copy.origin.startswith("@"):
        return None
    if origin.name == "**":
        return origin.parent, target
    return (origin, target.joinpath(*origin.parts[1:][-1:])) if copy.origin.endswith("/") else None


def data_of(holder: Manifest) -> dict[str, str]:
    """Return the entries of a ConfigMap or a Secret. One that SOPS encrypted stays as it is."""
    data = {}
    for field in ("data", "stringData"):
        entries = holder.content.get(field) or {}
        if not isinstance(entries, dict):
            raise Refused(f"{holder.place}: {holder.title} is not valid: {field} should be a mapping.")
        for key, value in entries.items():
            data[str(key)] = text = "" if value is None else str(value)
            if (holder.kind, field) == ("Secret", "data") and not text.startswith(ENCRYPTED):
                try:
                    data[str(key)] = base64.b64decode(text).decode(errors="replace")
                except ValueError:
                    raise Refused(f"{holder.place}: {holder.title} is not valid: data.{key} is not base64.") from None
    if holder.kind == "Secret":
        OUTPUT.learn({}, data)  # only by their keys, since a Secret may also hold a namespace or a domain
    return data
