"""Builds the programs' images from Debian's packages into one archive, which is kept in the cache."""

import hashlib
import json
import platform
import tarfile
import tempfile
from functools import partial
from pathlib import Path

from chaoskube_faults._sandbox.images.building import assemble_image, libraries_of, store_layer
from chaoskube_faults._sources.programs import cached
from chaoskube_faults._sources.programs.apt import fetch_from_system

REGISTRY = "registry.example.com/programs"
_SOURCES = Path(__file__).with_name("sources")
_PACKAGES = ["busybox", "caddy", "etcd-server", "gunicorn", "nginx", "nodejs", "python3-grpcio", "redis-server"]
# Each image's program, the folders that it reads, and its files from sources/.
_IMAGES = {
    "node": ("node", ["usr/share/nodejs"], ["server.js"]),
    "python": ("python3", ["usr/lib/python3*"], ["grpc_server.py", "wsgi_app.py", "caller.py"]),
    "nginx": ("nginx", [], ["nginx.conf"]),
    "caddy": ("caddy", [], []),
    "redis": ("redis-server", [], []),
    "etcd": ("etcd", [], []),
}
_SETTINGS = {"Env": ["PATH=/usr/bin:/bin", "HOME=/tmp"], "User": "1000", "WorkingDir": "/app"}


def archive():
    recipe = b"".join(file.read_bytes() for file in [Path(__file__), *sorted(_SOURCES.glob("*.*"))])
    return cached(f"bench-programs-images-{hashlib.sha256(recipe).hexdigest()[:12]}", _build) / "programs.tar"


def _build(folder):
    packages = cached("bench-programs-packages-1", partial(fetch_from_system, _PACKAGES))
    with tempfile.TemporaryDirectory() as temporary, tarfile.open(folder / "programs.tar", "w") as tar:
        blobs, entries = Path(temporary), []
        for name, contents in _IMAGES.items():
            layer = store_layer(blobs, _files(packages, *contents))
            config = json.loads((blobs / assemble_image(blobs, [layer], _SETTINGS)).read_text())["config"]["digest"]
            tags = [f"{REGISTRY}/{name}:1"]
            entries.append({"RepoTags": tags, "Config": config, "Layers": [layer.descriptor["digest"]]})
        (blobs / "manifest.json").write_text(json.dumps(entries))
        tar.add(blobs, ".")


def _files(packages, program, folders, sources):
    binaries = {
        f"usr/bin/{program}": next(packages.glob(f"usr/*bin/{program}")),
        "bin/busybox": packages / "bin/busybox",
    }
    found = (file for pattern in folders for file in packages.glob(f"{pattern}/**/*") if file.is_file())
    data = {str(file.relative_to(packages)): file for file in found}
    searched = ":".join(f"{packages}/{prefix}/{platform.machine()}-linux-gnu" for prefix in ("lib", "usr/lib"))
    loadable = [*binaries.values(), *(file for file in data.values() if file.suffix == ".so")]
    linked = libraries_of(loadable, {"LD_LIBRARY_PATH": searched})
    libraries = {str(Path("/lib", name)): file for name, file in linked.items()}
    own = {f"app/{name}": _SOURCES / name for name in sources}
    return binaries | data | libraries | own | {"bin/sh": "busybox", "bin/sleep": "busybox", "tmp": None}
