"""Builds a kustomization with the real kustomize."""

import json
import os
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.documents import parse_documents, parse_value, read_mapping

from . import complaints, files
from .manifest import Json, Manifest, Reading
from .programs import find_program

FILE_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_ORIGIN = "config.kubernetes.io/origin"


def file_in(folder: Path) -> Path | None:
    return next((folder / name for name in FILE_NAMES if (folder / name).is_file()), None)


def parts_of(file: Path) -> set[Path]:
    """The files and folders that a kustomization builds on."""
    content = read_mapping(file, "kustomization")
    lists = [content.get(key) for key in ("resources", "bases", "components")]
    return {(file.parent / str(name)).resolve() for names in lists if isinstance(names, list) for name in names}


def is_component(file: Path) -> bool:
    return read_mapping(file, "kustomization").get("kind") == "Component"


def build(file: Path) -> Reading:
    # A kustomization of ours around the user's makes kustomize say where each object came from.
    with tempfile.TemporaryDirectory() as temporary:
        outer = Path(temporary).resolve()
        resources = [os.path.relpath(file.parent.resolve(), outer)]
        (outer / FILE_NAMES[0]).write_text(json.dumps({"resources": resources, "buildMetadata": ["originAnnotations"]}))
        done = _kustomize(outer)
    if done.returncode:
        stderr = (_kustomize(file.parent).stderr or done.stderr).decode(errors="replace")
        raise Refused(f"kustomize cannot build {file.parent}: {complaints.of_kustomize(stderr)}")
    documents = files.documents_of(done.stdout, f"what {file} builds", generated=True)
    written: dict[str, list[Manifest]] = {}
    reading, found = files.objects_in(documents, str(file), generated=True), []
    for built in reading.manifests:
        source = _take_origin(built.content, outer) or str(file)
        if source not in written:
            written[source] = _written_in(source)
        # Its name may have gained a prefix or a suffix.
        alike = [other for other in written[source] if other.kind == built.kind and other.name in built.name]
        closest = max(alike, key=lambda other: len(other.name), default=built)
        found.append(Manifest(built.content, source, closest.line, overlay=str(file.parent)))
    return replace(reading, manifests=found)


def _kustomize(folder: Path) -> subprocess.CompletedProcess[bytes]:
    command = [find_program("kustomize"), "build", str(folder.absolute())]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)


def _take_origin(content: Json, outer: Path) -> str | None:
    annotations = content["metadata"].get("annotations", {})
    origin = parse_value(annotations.pop(_ORIGIN, None))
    if not annotations:
        content["metadata"].pop("annotations", None)
    if not isinstance(origin, dict) or "repo" in origin:
        return None
    path = Path(os.path.normpath(outer / (origin.get("path") or origin.get("configuredIn") or "")))
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _written_in(file: str) -> list[Manifest]:
    with suppress(Refused):  # a generator's file, or an object that only a patch completes
        return files.objects_in(parse_documents(files.content_of(Path(file)), file), file).manifests
    return []
