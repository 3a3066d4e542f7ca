"""Experiments, manifests and journals, read as people save them."""

import json
import pickle
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml
from yaml.composer import Composer
from yaml.constructor import ConstructorError

from . import Refused
from .plain_yaml import ParsedDocument as ParsedDocument
from .plain_yaml import plain_documents

MAX_BYTES = 1 << 20
SUFFIXES = (".json", ".yaml", ".yml")
_SMALL_BYTES = 8 << 10
_SPARE_VALUES = 200_000  # YAML aliases can make a small file huge
_STARTS_AS_JSON = re.compile(rb'[\xef\xbb\xbf\xff\xfe]*\s*\{\s*"')  # after any byte order mark
_JSON_SPACE = re.compile(r"[ \t\r\n]*")


class _LenientLoader(Composer, yaml.CSafeLoader):
    """Leaves dates, `=` and `1:30` as text, as kubectl does.

    libyaml parses, for speed. Python composes, since deep nesting would overflow the C stack.
    """

    def __init__(self, stream: str | bytes) -> None:
        yaml.CSafeLoader.__init__(self, stream)
        Composer.__init__(self)

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Let an anchor be defined again, as YAML does and PyYAML does not."""
        if self.anchors and isinstance(event := self.peek_event(), yaml.ScalarEvent | yaml.CollectionStartEvent):
            self.anchors.pop(event.anchor, None)
        return super().compose_node(parent, index)

    def construct_yaml_int(self, node: yaml.ScalarNode) -> Any:
        return node.value if ":" in node.value else super().construct_yaml_int(node)


_LenientLoader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)
_LenientLoader.add_constructor("tag:yaml.org,2002:value", lambda loader, node: node.value)


def _unquoted(construct: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Wrap a scalar's constructor, whose own error would quote the value."""

    def checked(loader: Any, node: yaml.Node) -> Any:
        try:
            return construct(loader, node)
        except (ValueError, LookupError):
            raise ConstructorError(problem="a value does not fit its type", problem_mark=node.start_mark) from None

    return checked


_LenientLoader.add_constructor("tag:yaml.org,2002:int", _unquoted(_LenientLoader.construct_yaml_int))
_LenientLoader.add_constructor("tag:yaml.org,2002:float", _unquoted(_LenientLoader.construct_yaml_float))
_LenientLoader.add_constructor("tag:yaml.org,2002:bool", _unquoted(_LenientLoader.construct_yaml_bool))


class _Loader(_LenientLoader):
    """Lets no repeated key hide another."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        try:
            _without_repeats([(key.value, None) for key, _ in node.value if key.tag == self.DEFAULT_SCALAR_TAG])
        except ValueError as error:
            _check_separators(node)
            raise ValueError(f"{error}: line {node.start_mark.line + 1}") from None
        return node


def _check_separators(node: yaml.Node) -> None:
    """Refuse two objects that run together, as after `cat *.yaml`. The second would replace the first."""
    seen = set()
    for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
        if key.value in ("apiVersion", "kind"):
            if key.value in seen:
                line = key.start_mark.line + 1
                raise ValueError(f"the key {key.value!r} appears twice: line {line}. Is a --- missing before it?")
            seen.add(key.value)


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
            return _json_documents(content, repeats=repeats)
        if _STARTS_AS_JSON.match(content[:200].replace(b"\0", b"")):
            with suppress(json.JSONDecodeError):  # YAML can start like that too
                return _json_documents(content, repeats=repeats)
        if len(content) > _SMALL_BYTES:
            return _yaml_documents(content, repeats)
        return list(pickle.loads(_small_yaml_documents(content, repeats)))


@lru_cache(maxsize=2048)
def _small_yaml_documents(content: bytes, repeats: bool) -> bytes:
    """A repository's files are read several times. They are kept pickled, so that each caller gets its own copy."""
    return pickle.dumps(_yaml_documents(content, repeats))


def _yaml_documents(content: bytes, repeats: bool) -> list[ParsedDocument]:
    if (plain := plain_documents(_LenientLoader(content))) is not None:
        return plain
    return _any_yaml_documents(content, repeats)


def _any_yaml_documents(content: bytes, repeats: bool) -> list[ParsedDocument]:
    loader = _LenientLoader(content) if repeats else _Loader(content)
    documents = []
    while loader.check_node() and (node := loader.get_node()):
        _check_separators(node)
        if (built := loader.construct_document(node)) is not None:
            documents.append(ParsedDocument(built, node.start_mark.line + 1, _item_lines(node)))
    _check_expansion([document.content for document in documents], len(content) + _SPARE_VALUES)
    return documents


def _json_documents(content: bytes, *, repeats: bool) -> list[ParsedDocument]:
    """Read one JSON value or several in a row, as `jq` and `kubectl -o json` print them."""
    text = content.decode(json.detect_encoding(content))
    decoder = json.JSONDecoder(object_pairs_hook=None if repeats else _without_repeats)
    documents: list[ParsedDocument] = []
    start, end, line = 0, 0, 1
    while (space := _JSON_SPACE.match(text, end)) and (space.end() < len(text) or not documents):
        line += text.count("\n", start, space.end())
        value, end = decoder.raw_decode(text, start := space.end())
        documents.append(ParsedDocument(value, line))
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
        raise Refused(f"{path} should hold one {what}, but it holds {found}.")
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
    raise ValueError(f"its YAML aliases expand to more than {limit} values")


def _without_source(error: Exception) -> str:
    """PyYAML quotes the line, and a value that starts with * or !. Either may hold a secret."""
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        problem = re.sub(r"(alias|tag|anchor) ['\"].*", r"\1 (put the value in quotes)", error.problem or "")
        problem = re.sub(r"(base64 data).*", r"\1", problem)
        problem = problem.replace("found unhashable key", "found a {{ template }}, or another key that is not text")
        problem = problem.replace("found character that", "found a character, such as a tab, that")
        return f"{problem}: line {error.problem_mark.line + 1} column {error.problem_mark.column + 1}"
    return str(error)
