"""Builds the stand-ins' images: one shared layer with the server, and a layer of each image's own."""

import importlib.util
import io
import json
import marshal
import platform
import random
import subprocess
import sys
import sysconfig
import tempfile
from functools import partial
from importlib import metadata
from pathlib import Path

from chaoskube_faults._inputs.images import Image
from chaoskube_faults._sandbox.images.building import (
    Files,
    Layer,
    assemble_image,
    busybox_layer,
    digest_of,
    libraries_of,
    store_layer,
)
from chaoskube_faults._sandbox.images.registry import SandboxRegistry
from chaoskube_faults._sandbox.programs.fetching import Programs
from chaoskube_faults._sources.programs import cached

from . import server

# Everything is in one odd folder, so that no volume of the pod's hides it.
_HOME = "/.stand-in"
SERVE = f"{_HOME}/serve"
BUSYBOX = f"{_HOME}/busybox"
_USER = "65532"  # a number, which runAsNonRoot can check
_OWN_BYTES = 256 << 10  # something for a slow registry to be slow about
_BALLAST_BYTES = 2 << 20
_LIST_MODULES = """
import sys
import encodings.idna, h2.config, h2.connection, h2.events, runpy, threading
runpy.run_path(sys.argv[1])
for name, module in sys.modules.items():
    if name != "__main__" and getattr(module, "__file__", None):
        print(name, module.__file__)
"""


def publish(registry: SandboxRegistry, programs: Programs, images: list[Image], identity_pem: str) -> dict[Image, str]:
    """Serve a stand-in under each name, and return their digests."""
    sources = (Path(server.__file__), Path(__file__), programs.busybox)
    recipe = digest_of(b"".join(source.read_bytes() for source in sources))[-12:]
    name = f"stand-in-{recipe}-python{platform.python_version()}-h2{metadata.version('h2')}"
    folder = cached(name, partial(_build_shared_layer, programs))
    shared = Layer(*json.loads((folder / "layer.json").read_text()))
    registry.add_cached_blob(folder / shared.descriptor["digest"])
    digests = {}
    for image in images:
        with tempfile.TemporaryDirectory() as temporary:
            blobs = Path(temporary)
            own = {
                server.IDENTITY: identity_pem.encode(),
                f"{_HOME}/own": random.Random(str(image)).randbytes(_OWN_BYTES),
            }
            settings = {"Cmd": [SERVE, "8080"], "User": _USER, "Env": ["PATH=/bin"]}
            digests[image] = digest = assemble_image(blobs, [shared, store_layer(blobs, own)], settings)
            _serve(registry, blobs, digest, image.repository, None if image.digest else image.tag)
    return digests


def publish_ballast(registry: SandboxRegistry, repository: str) -> None:
    """Serve an image that shares no layer with any other, and cannot run."""
    with tempfile.TemporaryDirectory() as temporary:
        layer = store_layer(blobs := Path(temporary), {"ballast": random.Random(repository).randbytes(_BALLAST_BYTES)})
        _serve(registry, blobs, assemble_image(blobs, [layer], {}), repository, "1")


def _serve(registry: SandboxRegistry, blobs: Path, digest: str, repository: str, tag: str | None) -> None:
    for blob in blobs.iterdir():
        registry.add_blob(io.BytesIO(blob.read_bytes()))
    registry.add_manifest(repository, digest, json.loads((blobs / digest).read_bytes()), tag)


def _build_shared_layer(programs: Programs, folder: Path) -> None:
    files = {**busybox_layer(programs, "stand-in"), "bin/busybox": BUSYBOX, BUSYBOX: programs.busybox, **_python()}
    (folder / "layer.json").write_text(json.dumps(store_layer(folder, files)))


def _python() -> Files:
    """Return this Python with only the modules that the server imports. A whole one would take seconds to unpack."""
    library = f"{_HOME}/lib/{Path(sysconfig.get_path('stdlib')).name}"
    python = Path(sys.executable).resolve()
    files: dict[str, Path | bytes] = {
        f"{_HOME}/python": python,
        f"{_HOME}/server.pyc": _compiled(Path(server.__file__)),
    }
    listed = subprocess.check_output([sys.executable, "-P", "-c", _LIST_MODULES, server.__file__], text=True)
    for name, _, file in (line.partition(" ") for line in listed.splitlines()):
        source, stem = Path(file), name.replace(".", "/")
        if source.suffix == ".so":
            files[f"{library}/lib-dynload/{source.name}"] = source
        elif source.name == "__init__.py":
            files[f"{library}/{stem}/__init__.pyc"] = _compiled(source)
        elif source.suffix == ".py":
            files[f"{library}/{stem}.pyc"] = _compiled(source)
    linked = libraries_of([file for file in files.values() if isinstance(file, Path)])
    files |= {f"{_HOME}/lib/{Path(name).name}": file for name, file in linked.items()}
    loader = next(Path(name).name for name in linked if name.startswith("/"))
    # The pod's own environment, such as PYTHONPATH or LD_PRELOAD, is meant for the real image.
    start = f"{BUSYBOX} env -i PYTHONHOME={_HOME} {_HOME}/lib/{loader} --library-path {_HOME}/lib {_HOME}/python"
    return files | {SERVE: f'#!{BUSYBOX} sh\nexec {start} -S -X utf8 {_HOME}/server.pyc "$@"\n'.encode()}


def _compiled(source: Path) -> bytes:
    """Return a module's bytecode, since a pod may be unable to write it, and compiling would slow each start."""
    code = compile(source.read_bytes(), source.name, "exec", dont_inherit=True)
    return importlib.util.MAGIC_NUMBER + bytes(12) + marshal.dumps(code)
