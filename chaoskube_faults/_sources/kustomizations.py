"""Builds a kustomization with the real kustomize."""

import json
import os
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.documents import parse_documents, parse_value, read_mapping

from . import complaints, files
from .manifest import Json, Manifest
from .programs import find_program

FILE_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_ORIGIN = "config.kubernetes.io/origin"


def file_in(folder: Path) -> Path | None:
    return next((folder / name for name in FILE_NAMES if (folder / name).is_file()), None)


def parts_of_others(folders: list[Path]) -> set[Path]:
    """Return the files and folders that get built anyway, as parts of an outermost kustomization among `folders`."""
    named = {part for folder in folders for part in _parts_in(folder)}
    pending = [folder for folder in folders if folder.resolve() not in named and not is_component(folder)]
    parts: set[Path] = set()
    while pending:
        new = _parts_in(pending.pop()) - parts
        parts |= new
        pending += new
    return parts


def is_component(folder: Path) -> bool:
    return _settings_in(folder).get("kind") == "Component"


def _parts_in(folder: Path) -> set[Path]:
    settings = _settings_in(folder)
    lists = [settings.get(key) for key in ("resources", "bases", "components")]
    return {Path(os.path.realpath(folder / str(name))) for names in lists if isinstance(names, list) for name in names}


def _settings_in(folder: Path) -> Json:
    with suppress(Refused, OSError):  # building it will tell
        if file := file_in(folder):
            return read_mapping(file, "kustomization")
    return {}


def build(file: Path) -> list[Manifest]:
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
    found = []
    for built in files.objects_in(documents, str(file), generated=True):
        source = _take_origin(built.content, outer) or str(file)
        if source not in written:
            written[source] = _written_in(source)
        # Its name may have gained a prefix or a suffix.
        alike = [other for other in written[source] if other.kind == built.kind and other.name in built.name]
        closest = max(alike, key=lambda other: len(other.name), default=built)
        found.append(Manifest(built.content, source, closest.line, overlay=str(file.parent)))
    return found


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
        return files.objects_in(parse_documents(files.content_of(Path(file)), file), file)
    return []
