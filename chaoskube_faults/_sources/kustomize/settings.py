"""Reads a kustomization's own file."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.documents import parse_documents, read_bytes
from chaoskube_faults._sources import files, folders
from chaoskube_faults._sources.manifest import Json
from chaoskube_faults._sources.repository import Repository, real


def read(file: Path) -> Json:
    documents = parse_documents(read_bytes(file, files.MAX_BYTES), str(file), repeats=True)
    return folded(documents[0].content if documents else {}, str(file))


def folded(value: object, where: str) -> Json:
    """Return a mapping with its keys in lower case. kustomize takes them in any case, so a check must too."""
    if not isinstance(value, dict):
        raise Refused(f"{where} should be a mapping")
    return {str(key).casefold(): inner for key, inner in value.items() if inner is not None}


def list_at(settings: Json, key: str, where: object) -> list[Any]:
    if not isinstance(found := settings.get(key.casefold(), []), list):
        raise Refused(f"{where}: {key} should be a list")
    return [entry for entry in found if entry is not None]


def lines_of(file: Path, key: str) -> list[int]:
    """Return the line of each entry of a list, in a file that `read` has taken."""
    document = next(yaml.compose_all(file.read_bytes(), yaml.CSafeLoader), None)
    for name, value in document.value if isinstance(document, yaml.MappingNode) else ():
        if str(name.value).casefold() == key.casefold() and isinstance(value, yaml.SequenceNode):
            return [entry.start_mark.line + 1 for entry in value.value]
    return []


def is_component(folder: Path, repository: Repository) -> bool:
    return _if_readable(folder, repository).get("kind") == "Component"


def parts_in(folder: Path, repository: Repository, keys: tuple[str, ...] = ("resources", "bases")) -> set[Path]:
    """Return the real paths of the files and folders here that it builds on."""
    settings = _if_readable(folder, repository)
    names = [str(name) for key in keys if isinstance(settings.get(key), list) for name in settings[key]]
    paths = {real(folder / name) for name in names if name.isprintable()}
    return {path for path in paths if repository.holds(path)}


def _if_readable(folder: Path, repository: Repository) -> Json:
    with suppress(Refused, OSError):  # building it will tell
        if file := folders.kustomization_in(folder):
            return read(repository.checked(file))
    return {}
