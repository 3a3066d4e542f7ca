"""Loads a user's image archive, from `docker save` or in OCI layout, into the sandbox's registry."""

import io
import json
import tarfile
from pathlib import Path
from typing import IO, Any, NamedTuple

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.images import Image
from chaoskube_faults._kube import Json

from .building import OCI, manifest_of
from .registry import SandboxRegistry

_COMPRESSIONS = {b"\x1f\x8b": "+gzip", b"\x28\xb5": "+zstd"}


def load_archive(registry: SandboxRegistry, path: Path, name: str | None = None) -> list[str]:
    """Load every image in the archive, under `name` if given, and return the names that pods can now pull."""
    try:
        with tarfile.open(path) as tar:
            archive = _Archive(tar, registry)
            return _load(archive, path, name)
    except tarfile.TarError as error:
        raise Refused(f"Cannot load {path}: it is not a complete tar file. Make one with `docker save`.") from error
    except (OSError, EOFError, KeyError, ValueError) as error:
        raise Refused(f"Cannot load {path} as a `docker save` or OCI archive: {error}") from error


def _load(archive: "_Archive", path: Path, name: str | None) -> list[str]:
    # Docker 25 and later write both forms. Only the OCI one has the manifests that a registry's digests name.
    originals = archive.oci_images() if "index.json" in archive.files else []
    images = archive.docker_images() if "manifest.json" in archive.files else originals
    if not images:
        raise ValueError("it has neither a manifest.json nor an index.json with an image")
    if name and len({saved.digest for saved in images}) > 1:
        raise Refused(f"{path} holds several images, so one name cannot stand for them")
    loaded = []
    for saved in images:
        if not (chosen := name or saved.name):
            raise Refused(f"The image in {path} has no name: give it one with `sandbox load --as`")
        image = Image.parse(chosen)
        digests = [other.digest for other in originals if name or other.is_in(image.repository)] + [saved.digest]
        held = [digest for top in digests for digest in archive.manifests_under(top)]
        if saved.digest not in held:
            raise ValueError(f"it has no {_blob_name(saved.digest)}")
        if image.digest and image.digest not in held:
            raise Refused(
                f"{path} does not hold {image}: its manifest is {digests[0]}. A digest names exact content, which an "
                "older `docker save` loses. Save it with `skopeo copy --preserve-digests`, or use --images pull."
            )
        for digest in held:
            archive.publish(image.repository, digest, image.tag if digest == (image.digest or saved.digest) else None)
        loaded.append(str(image))
    return list(dict.fromkeys(loaded))


class _Saved(NamedTuple):
    name: str | None
    digest: str

    def is_in(self, repository: str) -> bool:
        return not self.name or Image.parse(self.name).repository == repository


class _Archive:
    def __init__(self, tar: tarfile.TarFile, registry: SandboxRegistry) -> None:
        self._tar = tar
        self._registry = registry
        self._manifests: dict[str, Json] = {}
        self._blobs: dict[str, Json] = {}
        self.files = {member.name.removeprefix("./"): member for member in tar}

    def docker_images(self) -> list[_Saved]:
        images: list[_Saved] = []
        for entry in self._json("manifest.json"):
            config = {"mediaType": f"{OCI}.config.v1+json", **self._add_blob(entry["Config"])}
            manifest = manifest_of(config, [self._layer(name) for name in entry["Layers"]])
            digest = self._registry.add_blob(io.BytesIO(manifest))["digest"]
            self._manifests[digest] = json.loads(manifest)
            images += [_Saved(tag, digest) for tag in entry.get("RepoTags") or [None]]
        return images

    def oci_images(self) -> list[_Saved]:
        entries = self._json("index.json")["manifests"]
        for name, member in self.files.items():
            if name.startswith("blobs/") and member.isfile():
                self._add_blob(name)
        return [_Saved(_oci_name(entry.get("annotations", {})), entry["digest"]) for entry in entries]

    def manifests_under(self, digest: str) -> list[str]:
        if digest not in self._manifests:
            if _blob_name(digest) not in self.files:  # an index may list platforms that were not saved
                return []
            self._manifests[digest] = self._json(_blob_name(digest))
        children = self._manifests[digest].get("manifests", ())
        return [digest, *(found for child in children for found in self.manifests_under(child["digest"]))]

    def publish(self, repository: str, digest: str, tag: str | None) -> None:
        self._registry.add_manifest(repository, digest, self._manifests[digest], tag)

    def _layer(self, name: str) -> Json:
        compression = _COMPRESSIONS.get(self._open(name).read(2), "")
        return {"mediaType": f"{OCI}.layer.v1.tar{compression}", **self._add_blob(name)}

    def _add_blob(self, name: str) -> Json:
        if name not in self._blobs:
            self._blobs[name] = self._registry.add_blob(self._open(name))
        return self._blobs[name]

    def _open(self, name: str) -> IO[bytes]:
        if name not in self.files or not (file := self._tar.extractfile(self.files[name])):
            raise ValueError(f"it has no {name}")
        return file

    def _json(self, name: str) -> Any:
        return json.load(self._open(name))


def _blob_name(digest: str) -> str:
    return f"blobs/{digest.replace(':', '/')}"


def _oci_name(annotations: dict[str, str]) -> str | None:
    name = annotations.get("io.containerd.image.name") or annotations.get("org.opencontainers.image.ref.name", "")
    return name if ":" in name or "/" in name else None  # the standard annotation often holds only a tag
