"""Loads a user's image archive, from `docker save` or in OCI layout, into the sandbox's registry."""

import io
import json
import tarfile
from pathlib import Path
from typing import IO, Any

from chaoskube_faults._cluster import Json
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.images import Image

from .images import OCI, manifest_of
from .registry import Registry

_COMPRESSIONS = {b"\x1f\x8b": "+gzip", b"\x28\xb5": "+zstd"}


def load_archive(registry: Registry, path: Path, name: str | None = None) -> list[str]:
    """Load every image in the archive, under `name` if given, and return the names that pods can now pull."""
    try:
        with tarfile.open(path) as tar:
            archive = _Archive(tar, registry)
            images = archive.docker_images() if "manifest.json" in archive.files else archive.oci_images()
            if name and len({digest for _, digest in images}) > 1:
                raise Refused(f"{path} holds several images, so one name cannot stand for them")
            loaded = []
            for own_name, digest in images:
                if not (chosen := name or own_name):
                    raise Refused(f"The image in {path} has no name: give it one with `sandbox load --as`")
                image = Image.parse(chosen)
                archive.publish(image.repository, digest, image.tag)
                loaded.append(str(image))
            return list(dict.fromkeys(loaded))
    except tarfile.TarError as error:
        raise Refused(f"Cannot load {path}: it is no whole tar file, as `docker save` writes one.") from error
    except (OSError, EOFError, KeyError, ValueError) as error:
        raise Refused(f"Cannot load {path} as a `docker save` or OCI archive: {error}") from error


class _Archive:
    def __init__(self, tar: tarfile.TarFile, registry: Registry) -> None:
        self._tar = tar
        self._registry = registry
        self._manifests: dict[str, Json] = {}
        self.files = {member.name.removeprefix("./"): member for member in tar}

    def docker_images(self) -> list[tuple[str | None, str]]:
        images: list[tuple[str | None, str]] = []
        for entry in self._json("manifest.json"):
            config = {"mediaType": f"{OCI}.config.v1+json", **self._registry.add_blob(self._open(entry["Config"]))}
            manifest = manifest_of(config, [self._layer(name) for name in entry["Layers"]])
            digest = self._registry.add_blob(io.BytesIO(manifest))["digest"]
            self._manifests[digest] = json.loads(manifest)
            images += [(tag, digest) for tag in entry.get("RepoTags") or [None]]
        return images

    def oci_images(self) -> list[tuple[str | None, str]]:
        entries = self._json("index.json")["manifests"]
        for name, member in self.files.items():
            if name.startswith("blobs/") and member.isfile():
                self._registry.add_blob(self._open(name))
        return [(_oci_name(entry.get("annotations", {})), entry["digest"]) for entry in entries]

    def publish(self, repository: str, digest: str, tag: str | None) -> None:
        manifest = self._manifests.get(digest) or self._json(_blob_name(digest))
        self._registry.add_manifest(repository, digest, manifest, tag)
        for child in manifest.get("manifests", ()):
            if _blob_name(child["digest"]) in self.files:  # an index may list platforms that were not saved
                self.publish(repository, child["digest"], None)

    def _layer(self, name: str) -> Json:
        compression = _COMPRESSIONS.get(self._open(name).read(2), "")
        return {"mediaType": f"{OCI}.layer.v1.tar{compression}", **self._registry.add_blob(self._open(name))}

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
