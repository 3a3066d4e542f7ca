"""A user's own image, as `docker save` writes it."""

import json
import tarfile

from chaoskube_faults._sandbox.images import build_image, busybox_layer
from chaoskube_faults._sandbox.programs import fetch_programs

from .cluster import KUBERNETES


def saved_image(path, name, *layers):
    (blobs := path.with_suffix("")).mkdir()
    command = ["sh", "-c", "trap 'exit 0' TERM; httpd -f -p 8080 -h /www & wait"]
    digest = build_image(blobs, command, [busybox_layer(fetch_programs(KUBERNETES), name), *layers])
    manifest = json.loads((blobs / digest).read_text())
    entry = {"Config": manifest["config"]["digest"], "RepoTags": [name]}
    (blobs / "manifest.json").write_text(json.dumps([entry | {"Layers": [x["digest"] for x in manifest["layers"]]}]))
    with tarfile.open(path, "w") as archive:
        archive.add(blobs, ".")
    return path
