"""Builds the sandbox's images from local files, as OCI blobs in the cache."""

import gzip
import hashlib
import io
import json
import platform
import random
import re
import subprocess
import sys
import sysconfig
import tarfile
from collections.abc import Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from rich.console import Console

from chaoskube_faults._kube import Json
from chaoskube_faults._sandbox.programs.fetching import Programs
from chaoskube_faults._sources.programs import cached

OCI = "application/vnd.oci.image"
_RECIPE = 2  # raise it when an image's content changes
_TOO_BIG_TO_GZIP = 32 << 20  # unpacking it on every node would cost more than the copy
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
_UNTIL_SIGTERM = "trap 'exit 0' TERM; {} & wait"
_UNUSED_STANDARD_LIBRARY = {"site-packages", "dist-packages", "test", "idlelib", "tkinter", "ensurepip", "lib2to3"}

# A file to copy, a file's content, a symbolic link's target, or None for a folder that anyone may write to.
type Files = Mapping[str, Path | bytes | str | None]


def digest_of(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def manifest_of(config: Json, layers: list[Json]) -> bytes:
    manifest = {"schemaVersion": 2, "mediaType": f"{OCI}.manifest.v1+json", "config": config, "layers": layers}
    return json.dumps(manifest).encode()


class Layer(NamedTuple):
    descriptor: Json
    diff_id: str


def build_image(folder: Path, command: list[str], layers: list[Files], environment: tuple[str, ...] = ()) -> str:
    """Write an image's blobs into `folder`, each named by its digest, and return its manifest's."""
    settings = {"Env": ["PATH=/usr/local/bin:/bin", *environment], "Cmd": command}
    return assemble_image(folder, [store_layer(folder, files) for files in layers], settings)


def store_layer(folder: Path, files: Files) -> Layer:
    tar = _tar(files)
    if len(tar) < _TOO_BIG_TO_GZIP:
        return Layer(_store(folder, "layer.v1.tar+gzip", gzip.compress(tar, mtime=0)), digest_of(tar))
    return Layer(_store(folder, "layer.v1.tar", tar), digest_of(tar))


def assemble_image(folder: Path, layers: list[Layer], settings: Json) -> str:
    rootfs = {"type": "layers", "diff_ids": [layer.diff_id for layer in layers]}
    config = {"architecture": ARCHITECTURE, "os": "linux", "rootfs": rootfs, "config": settings}
    stored = _store(folder, "config.v1+json", json.dumps(config).encode())
    manifest = manifest_of(stored, [layer.descriptor for layer in layers])
    return str(_store(folder, "manifest.v1+json", manifest)["digest"])


def _store(folder: Path, kind: str, content: bytes) -> Json:
    digest = digest_of(content)
    (folder / digest).write_bytes(content)
    return {"mediaType": f"{OCI}.{kind}", "digest": digest, "size": len(content)}


def libraries_of(binaries: list[Path], environment: Mapping[str, str] | None = None) -> dict[str, Path]:
    """Return each shared library of the binaries by its name, and the loader by its path."""
    linked = subprocess.run(["ldd", *binaries], env=environment, capture_output=True, text=True, check=False).stdout
    libraries = {name: Path(path) for name, path in re.findall(r"\t([^/\s]+) => (/\S+)", linked)}
    return libraries | {loader: Path(loader) for loader in re.findall(r"\t(/\S+)", linked)}


def _tar(files: Files) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, source in files.items():
            entry, content = tarfile.TarInfo(name.lstrip("/")), b""
            entry.mode = 0o755
            if source is None:
                entry.type, entry.mode = tarfile.DIRTYPE, 0o1777
            elif isinstance(source, str):
                entry.type, entry.linkname = tarfile.SYMTYPE, source
            elif isinstance(source, Path):
                content = source.read_bytes()
                entry.mtime = int(source.stat().st_mtime)  # compiled modules stay valid
            else:
                content = source
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def busybox_layer(programs: Programs, name: str) -> Files:
    """Return a layer with busybox. `name` makes it unique, so that one image on a node does not warm another's pull."""
    applets = subprocess.check_output([programs.busybox, "--list"], text=True).split()
    links = {f"bin/{applet}": "busybox" for applet in applets if applet != "busybox"}
    return {"bin/busybox": programs.busybox, **links, "tmp": None, "www/index.html": f"{name}\n".encode()}


def builtin_images(programs: Programs) -> tuple[Path, dict[str, str]]:
    """Return the folder with the built-in images' blobs, and each `repository:tag`'s manifest digest."""
    mitmproxy = metadata.version("mitmproxy")

    def build(folder: Path) -> None:
        Console(stderr=True).print("Building the sandbox's images (once)")
        serve = ["sh", "-c", _UNTIL_SIGTERM.format("httpd -f -p 8080 -h /www")]
        pause = ["sh", "-c", _UNTIL_SIGTERM.format("sleep 2147483647")]
        ballast = {"ballast": random.Random(0).randbytes(4 << 20)}
        python = ("PYTHONHOME=/usr/local", "PYTHONPATH=/opt/site", "LD_LIBRARY_PATH=/usr/local/lib")
        tags = {
            "pause:1": build_image(folder, pause, [busybox_layer(programs, "pause")]),
            "web:1": build_image(folder, serve, [busybox_layer(programs, "web")]),
            "private/web:1": build_image(folder, serve, [busybox_layer(programs, "private")]),
            "large:1": build_image(folder, serve, [busybox_layer(programs, "large"), ballast]),
            "mitmproxy/mitmproxy:stock": build_image(
                folder, ["mitmdump"], [busybox_layer(programs, "pause"), _mitmproxy_layer()], python
            ),
        }
        (folder / "tags.json").write_text(json.dumps(tags))

    folder = cached(f"images-{_RECIPE}-python{platform.python_version()}-mitmproxy{mitmproxy}", build)
    return folder, json.loads((folder / "tags.json").read_text())


def controller_image(programs: Programs) -> tuple[Path, dict[str, str]]:
    """Return the same for an image with the sandbox's kube-controller-manager, which elects a leader."""

    def build(folder: Path) -> None:
        program = programs.kubernetes / "bin/kube-controller-manager"
        # Some builds need the loader, which ldd names only for a program that also has libraries.
        libraries = libraries_of([program, Path("/bin/sh")])
        files = {str(Path("usr/local/lib", name)): file for name, file in libraries.items()}
        layers = [busybox_layer(programs, "pause"), files | {f"usr/local/bin/{program.name}": program}]
        digest = build_image(folder, [program.name], layers, ("LD_LIBRARY_PATH=/usr/local/lib",))
        (folder / "tags.json").write_text(json.dumps({f"{program.name}:1": digest}))

    folder = cached(f"controller-image-{_RECIPE}-{programs.kubernetes.name}", build)
    return folder, json.loads((folder / "tags.json").read_text())


def _mitmproxy_layer() -> Files:
    """Return a layer with this Python and its mitmproxy, which stands in for the stock image."""
    library = Path(sysconfig.get_path("stdlib"))
    copies = {"usr/local/bin/python3": Path(sys.executable).resolve()}
    for path in library.glob("*"):
        if path.name not in _UNUSED_STANDARD_LIBRARY and not path.name.startswith("config-"):
            for file in [path, *path.rglob("*")]:
                if file.is_file() and ".opt-" not in file.name:
                    copies[f"usr/local/lib/{library.name}/{file.relative_to(library)}"] = file
    for distribution in _with_requirements("mitmproxy", set()):
        for entry in distribution.files or ():
            source = Path(str(entry.locate()))
            for file in [source, *source.parent.glob(f"__pycache__/{source.stem}.{sys.implementation.cache_tag}.pyc")]:
                if ".." not in entry.parts and file.is_file():
                    copies[f"opt/site/{entry.parent}/{file.relative_to(source.parent)}"] = file
    binaries = [file for name, file in copies.items() if name.endswith((".so", "bin/python3"))]
    copies |= {str(Path("usr/local/lib", name)): file for name, file in libraries_of(binaries).items()}
    mitmdump = b"#!/usr/local/bin/python3\nfrom mitmproxy.tools.main import mitmdump\nmitmdump()\n"
    return {**copies, "usr/local/bin/mitmdump": mitmdump}


def _with_requirements(name: str, seen: set[str]) -> Iterator[metadata.Distribution]:
    distribution = metadata.distribution(name)
    if distribution.name not in seen:
        seen.add(distribution.name)
        yield distribution
        for requirement in map(Requirement, distribution.requires or ()):
            if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
                yield from _with_requirements(requirement.name, seen)
