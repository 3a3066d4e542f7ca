"""Copies images from their registries on the host, with crane and the user's Docker credentials."""

import io
import json
import subprocess
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.images import Image
from chaoskube_faults._sources.programs import cache_folder, cached, find_program

from .building import ARCHITECTURE
from .registry import SandboxRegistry

_FOLDER = "pulled"


def pull(registry: SandboxRegistry, images: list[Image]) -> None:
    (cache_folder() / _FOLDER).mkdir(0o700, exist_ok=True)  # they may be private
    find_program("crane")  # before the bar, since fetching it draws one too
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True)) as progress:
        task = progress.add_task("", total=len(images))
        for image in images:
            progress.update(task, description=f"Pulling {image}")
            digest = image.digest or _crane(image, "digest", str(image)).decode().strip()  # a tag may have moved
            folder = cached(f"{_FOLDER}/{digest.replace(':', '-')}", partial(_download, image, digest))
            _publish(registry, image, folder)
            progress.advance(task)
        progress.update(task, description="Pulled the images")


def _download(image: Image, digest: str, folder: Path) -> None:
    """Save this platform's image, and its index too, since a pod may name that by its digest."""
    pinned = str(image._replace(digest=digest))
    (folder / "manifest").write_bytes(_crane(image, "manifest", pinned))
    _crane(image, "pull", "--format=oci", f"--platform=linux/{ARCHITECTURE}", pinned, str(folder / "image"))


def _publish(registry: SandboxRegistry, image: Image, folder: Path) -> None:
    for file in folder.glob("image/blobs/*/*"):
        with file.open("rb") as blob:
            registry.add_blob(blob)
    for entry in json.loads((folder / "image/index.json").read_bytes())["manifests"]:
        manifest = json.loads((folder / "image/blobs" / entry["digest"].replace(":", "/")).read_bytes())
        registry.add_manifest(image.repository, entry["digest"], manifest, None)
    top = (folder / "manifest").read_bytes()
    digest = registry.add_blob(io.BytesIO(top))["digest"]
    registry.add_manifest(image.repository, digest, json.loads(top), None if image.digest else image.tag)


def _crane(image: Image, *arguments: str) -> bytes:
    done = subprocess.run(
        [find_program("crane"), *arguments], stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    if done.returncode:
        cause = done.stderr.decode(errors="replace").rpartition("Error: ")[2].strip()
        raise Refused(
            f"Cannot pull {image}: {cause}\n"
            f"Sign in with `docker login {image.registry}`, give it with --load, or use --images stand-in."
        )
    return done.stdout
