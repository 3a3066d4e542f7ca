"""Experiments, manifests and journals, read as people save them."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from yaml.composer import Composer

from . import Refused

MAX_BYTES = 1 << 20
SUFFIXES = (".json", ".yaml", ".yml")
_SPARE_VALUES = 200_000  # YAML aliases can make a small file huge


class ParsedDocument(NamedTuple):
    content: Any
    line: int | None = None
    item_lines: tuple[int, ...] = ()  # of the entries under `items`, as a List has them


class _LenientLoader(Composer, yaml.CSafeLoader):
    """Leaves dates, `=` and `1:30` as text, as kubectl does.

    libyaml parses, for speed. Python composes, since deep nesting would overflow the C stack.
    """

    def __init__(self, stream: str | bytes) -> None:
        yaml.CSafeLoader.__init__(self, stream)
        Composer.__init__(self)

    def construct_yaml_int(self, node: yaml.ScalarNode) -> Any:
        return node.value if ":" in node.value else super().construct_yaml_int(node)


_LenientLoader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)
_LenientLoader.add_constructor("tag:yaml.org,2002:value", lambda loader, node: node.value)
_LenientLoader.add_constructor("tag:yaml.org,2002:int", _LenientLoader.construct_yaml_int)


class _Loader(_LenientLoader):
    """Lets no repeated key hide another."""

    def compose_mapping_node(self, record_role: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(record_role)
        try:
            _without_repeats([(key.value, None) for key, _ in node.value if key.tag == self.DEFAULT_SCALAR_TAG])
        except ValueError as error:
            raise ValueError(f"{error}: line {node.start_mark.line + 1}") from None
        return node


def parse_value(value: object) -> object:
    """A list or mapping that may have arrived as text."""
    try:
        return yaml.load(value, _Loader) if isinstance(value, str) else value
    except yaml.YAMLError as error:
        raise ValueError("give JSON or YAML") from error


def read_bytes(path: Path, max_bytes: int = MAX_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except OSError as error:
        raise Refused(f"Cannot read {path}: {error.strerror}") from error
    if len(content) > max_bytes:
        raise Refused(f"{path} is larger than the limit of {max_bytes >> 20} MiB")
    return content


def parse_documents(content: bytes, name: str, *, repeats: bool = False) -> list[ParsedDocument]:
    """Every document that is not empty. Both parsers find the encoding by themselves.

    With `repeats`, the last of two equal keys wins, as it does for kubectl. Templates often write such keys.
    """
    with _explained(name):
        if name.lower().endswith(".json"):
            return [ParsedDocument(json.loads(content, object_pairs_hook=_without_repeats))]
        loader = _LenientLoader(content) if repeats else _Loader(content)
        documents = []
        while loader.check_node() and (node := loader.get_node()):
            if (built := loader.construct_document(node)) is not None:
                documents.append(ParsedDocument(built, node.start_mark.line + 1, _item_lines(node)))
        _check_expansion([document.content for document in documents], len(content) + _SPARE_VALUES)
        return documents


def read_documents(path: Path, max_bytes: int = MAX_BYTES) -> list[Any]:
    return [document.content for document in parse_documents(read_bytes(path, max_bytes), str(path))]


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (UnicodeError, yaml.reader.ReaderError) as error:
        raise Refused(f"{name} is not Unicode text: save it as UTF-8") from error
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise Refused(f"{name} cannot be parsed: {_without_source(error)}") from error


def _item_lines(node: yaml.Node) -> tuple[int, ...]:
    for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
        if key.value == "items" and isinstance(value, yaml.SequenceNode):
            return tuple(item.start_mark.line + 1 for item in value.value)
    return ()


def read_mapping(path: Path, what: str, max_bytes: int = MAX_BYTES) -> dict[str, Any]:
    documents = read_documents(path, max_bytes)
    if len(documents) != 1 or not isinstance(documents[0], dict):
        found = f"{len(documents)} documents" if len(documents) != 1 else "something else"
        raise Refused(f"{path} should hold one {what}, and holds {found}")
    return documents[0]


def documents_in(folder: Path) -> list[Path]:
    files = [file for file in folder.iterdir() if file.suffix.lower() in SUFFIXES]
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


def _check_expansion(documents: list[Any], limit: int) -> None:
    pending = list(documents)
    for _ in range(limit):
        if not pending:
            return
        item = pending.pop()
        pending += item.values() if isinstance(item, dict) else item if isinstance(item, list) else ()
    raise ValueError(f"it expands to more than {limit} values")


def _without_source(error: Exception) -> str:
    """PyYAML quotes the line, and a value that starts with * or !. Either may hold a secret."""
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        problem = re.sub(r"(alias|tag|anchor) ['\"].*", r"\1 (put the value in quotes)", error.problem or "")
        problem = problem.replace("found character that", "found a character, such as a tab, that")
        return f"{problem}: line {error.problem_mark.line + 1} column {error.problem_mark.column + 1}"
    return str(error)
