"""A user's own image, as `docker save` and other tools write it."""

import io
import json
import tarfile
import uuid

from chaoskube_faults._sandbox.images.building import build_image, busybox_layer
from chaoskube_faults._sandbox.programs.fetching import fetch_programs

from .cluster import KUBERNETES


def _build(blobs, name, *layers):
    blobs.mkdir()
    command = ["sh", "-c", "trap 'exit 0' TERM; httpd -f -p 8080 -h /www & wait"]
    return build_image(blobs, command, [busybox_layer(fetch_programs(KUBERNETES), name), *layers])


def unique_image(blobs):
    """One that no cache has. Returns its manifest's digest."""
    return _build(blobs, uuid.uuid4().hex)


def saved_image(path, name, *layers):
    digest = _build(blobs := path.with_suffix(""), name, *layers)
    manifest = json.loads((blobs / digest).read_text())
    entry = {"Config": manifest["config"]["digest"], "RepoTags": [name]}
    (blobs / "manifest.json").write_text(json.dumps([entry | {"Layers": [x["digest"] for x in manifest["layers"]]}]))
    with tarfile.open(path, "w") as archive:
        archive.add(blobs, ".")
    return path


def oci_archive(path, blobs, digest):
    index = json.dumps({"schemaVersion": 2, "manifests": [{"digest": digest}]}).encode()
    with tarfile.open(path, "w") as archive:
        for blob in blobs.iterdir():
            archive.add(blob, f"blobs/{blob.name.replace(':', '/')}")
        entry = tarfile.TarInfo("index.json")
        entry.size = len(index)
        archive.addfile(entry, io.BytesIO(index))
    return path
