"""Experiments, manifests and journals, read as people save them."""

import json
from pathlib import Path
from typing import Any

import yaml

from . import Refused

MAX_BYTES = 1 << 20
MAX_OBJECTS = 200
_MAX_NODES = 200_000  # YAML aliases can make a small file huge


class _Loader(yaml.SafeLoader):
    """Leaves dates and `1:30` as text, as kubectl does, and lets no repeated key hide another."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        _without_repeats([(key.value, None) for key, _ in node.value if key.tag == self.DEFAULT_SCALAR_TAG])
        return node

    def construct_yaml_int(self, node: yaml.ScalarNode) -> Any:
        return node.value if ":" in node.value else super().construct_yaml_int(node)


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)
_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_yaml_int)


def parse_value(value: object) -> object:
    """A list or mapping that may have arrived as text."""
    try:
        return yaml.load(value, _Loader) if isinstance(value, str) else value
    except yaml.YAMLError as error:
        raise ValueError("give JSON or YAML") from error


def read_documents(path: Path, max_bytes: int = MAX_BYTES) -> list[Any]:
    """Every document that is not empty. Both parsers find the encoding by themselves."""
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
        if len(content) > max_bytes:
            raise Refused(f"{path} is larger than the limit of {max_bytes >> 20} MiB")
        if path.suffix.lower() == ".json":
            return [json.loads(content, object_pairs_hook=_without_repeats)]
        documents = [document for document in yaml.load_all(content, _Loader) if document is not None]
        _check_expansion(documents)
        return documents
    except OSError as error:
        raise Refused(f"Cannot read {path}: {error.strerror}") from error
    except (UnicodeError, yaml.reader.ReaderError) as error:
        raise Refused(f"{path} is not Unicode text: save it as UTF-8") from error
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise Refused(f"{path} cannot be parsed: {_without_source(error)}") from error


def read_mapping(path: Path, what: str, max_bytes: int = MAX_BYTES) -> dict[str, Any]:
    documents = read_documents(path, max_bytes)
    if len(documents) != 1 or not isinstance(documents[0], dict):
        found = f"{len(documents)} documents" if len(documents) != 1 else "something else"
        raise Refused(f"{path} should hold one {what}, and holds {found}")
    return documents[0]


def read_manifests(path: Path) -> list[dict[str, Any]]:
    """The Kubernetes objects in a file, or in a folder's files."""
    if path.is_dir():
        return [item for file in documents_in(path) for item in read_manifests(file)]
    found: list[Any] = []
    for document in read_documents(path):
        listed = isinstance(document, dict) and str(document.get("kind")).endswith("List")
        found += document.get("items") or [] if listed else [document]
    for number, item in enumerate(found, 1):
        typed = isinstance(item, dict) and all(isinstance(item.get(key), str) for key in ("apiVersion", "kind"))
        if not (typed and isinstance(item.get("metadata"), dict) and item["metadata"].get("name")):
            raise Refused(f"{path}: object {number} needs an apiVersion, a kind and a metadata.name")
    if not 0 < len(found) <= MAX_OBJECTS:
        raise Refused(f"{path} holds {len(found)} objects, and should hold 1 to {MAX_OBJECTS}")
    return found


def documents_in(folder: Path) -> list[Path]:
    files = [file for file in folder.iterdir() if file.suffix.lower() in (".json", ".yaml", ".yml")]
    if not (visible := sorted(file for file in files if not file.name.startswith("."))):
        raise Refused(f"{folder} holds no JSON or YAML file")
    return visible


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {key!r} appears twice in one object")
        mapping[key] = value
    return mapping


def _check_expansion(documents: list[Any]) -> None:
    pending = list(documents)
    for _ in range(_MAX_NODES):
        if not pending:
            return
        item = pending.pop()
        pending += item.values() if isinstance(item, dict) else item if isinstance(item, list) else ()
    raise ValueError(f"it expands to more than {_MAX_NODES} values")


def _without_source(error: Exception) -> str:
    """PyYAML quotes the line, which may hold a secret."""
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"{error.problem}: line {error.problem_mark.line + 1} column {error.problem_mark.column + 1}"
    return str(error)
