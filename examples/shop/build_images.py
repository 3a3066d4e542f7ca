"""Builds the shop's images from Debian's packages, without Docker: `python build_images.py shop.tar`."""

import json
import platform
import sys
import tarfile
import tempfile
from functools import partial
from pathlib import Path

from chaoskube_faults._sandbox.images.building import assemble_image, libraries_of, store_layer
from chaoskube_faults._sources.programs import cached
from chaoskube_faults._sources.programs.apt import fetch_from_system

REGISTRY = "registry.example.com/shop"
PACKAGES = ["nginx", "webdis", "redis-server", "redis-tools", "busybox"]
# Each image's programs, and its command.
IMAGES = {
    "web": (["nginx"], ["nginx", "-e", "stderr"]),
    "app": (["webdis"], ["webdis", "/etc/webdis/webdis.json"]),
    "redis": (["redis-server", "redis-cli"], ["redis-server"]),
}


def files_of(packages: Path, programs: list[str]) -> dict:
    binaries = {f"bin/{name}": next(packages.glob(f"**/*bin/{name}")) for name in [*programs, "busybox"]}
    folders = [f"{packages}/{prefix}/{platform.machine()}-linux-gnu" for prefix in ("lib", "usr/lib")]
    linked = libraries_of(list(binaries.values()), {"LD_LIBRARY_PATH": ":".join(folders)})
    libraries = {str(Path("/lib", name)): file for name, file in linked.items()}
    return binaries | libraries | {f"bin/{name}": "busybox" for name in ("sh", "sleep", "wget")} | {"tmp": None}


def main(archive: Path) -> None:
    packages = cached("example-shop-2", partial(fetch_from_system, PACKAGES))
    with tempfile.TemporaryDirectory() as temporary, tarfile.open(archive, "w") as tar:
        blobs, entries = Path(temporary), []
        for name, (programs, command) in IMAGES.items():
            layer = store_layer(blobs, files_of(packages, programs))
            digest = assemble_image(blobs, [layer], {"Env": ["PATH=/bin"], "Cmd": command, "User": "1000"})
            config = json.loads((blobs / digest).read_text())["config"]["digest"]
            tags = [f"{REGISTRY}/{name}:1"]
            entries.append({"RepoTags": tags, "Config": config, "Layers": [layer.descriptor["digest"]]})
        (blobs / "manifest.json").write_text(json.dumps(entries))
        tar.add(blobs, ".")
    print(f"Wrote {archive}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "shop.tar"))
