"""The objects in one file or stream."""

import json
import re
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.documents import ParsedDocument, parse_documents, read_bytes

from . import headers
from .manifest import Json, Manifest

STDIN = Path("-")
MAX_BYTES = 32 << 20
MAX_OBJECTS = 50_000
_NOT_IN_YAML = re.compile(r"[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


def content_of(path: Path) -> bytes:
    return read_bytes(path, MAX_BYTES) if path != STDIN and path.is_file() else _stream(path)


@cache
def _stream(path: Path) -> bytes:
    """A pipe gives its content only once."""
    if path != STDIN:
        return read_bytes(path, MAX_BYTES)
    if sys.stdin.isatty():
        raise Refused("The path - means standard input, and nothing is piped in. Pipe manifests in, or name a file.")
    return sys.stdin.buffer.read(MAX_BYTES + 1)


def name_of(path: Path) -> str:
    return "standard input" if path == STDIN else str(path)


def documents_of(content: bytes, name: str, *, generated: bool) -> list[ParsedDocument]:
    check_limits(name, len(content), len(re.findall(rb"^kind:", content, re.MULTILINE)))  # before the slow part
    return parse_documents(content, name, repeats=generated)


def check_limits(name: str, size: int, count: int) -> None:
    if size > MAX_BYTES:
        raise Refused(f"{name} is larger than the limit of {MAX_BYTES >> 20} MiB. Split it, or give less at a time.")
    if count > MAX_OBJECTS:
        raise Refused(f"{name} holds more than the limit of {MAX_OBJECTS} objects. Give fewer at a time.")


def may_hold_objects(content: bytes) -> bool:
    """Tell whether a file that cannot be parsed looks like a manifest. UTF-16 has a zero beside each letter."""
    return bool(re.search(rb"""\b(apiVersion|kind)["']?\s*:""", content.replace(b"\0", b"")))


def objects_in(documents: list[ParsedDocument], file: str, *, generated: bool = False) -> list[Manifest]:
    """Return the objects, or none for another tool's file. Lines mean nothing in `generated` text.

    A stray document among objects is refused, as kubectl refuses it: it may be the rest of one.
    """
    entries = entries_of(documents)
    if not (generated or any(headers.is_object(entry.content) for entry in entries)):
        return []
    manifests = [Manifest(entry.content, file, None if generated else entry.line) for entry in entries]
    for manifest in manifests:
        headers.check(manifest)
    return manifests


def entries_of(documents: list[ParsedDocument]) -> list[ParsedDocument]:
    return [entry for document in documents for entry in _entries(document)]


def _entries(document: ParsedDocument) -> list[ParsedDocument]:
    """Unwrap a List, or the bare array that `jq .items` prints."""
    content = document.content
    if isinstance(content, dict) and str(content.get("kind")).endswith("List") and "items" in content:
        content = content["items"] or []
    if not isinstance(content, list):
        return [document._replace(content=content)]
    lines = document.item_lines or [document.line] * len(content)
    return [entry for item, line in zip(content, lines, strict=True) for entry in _entries(ParsedDocument(item, line))]


def manifests_in(path: Path) -> list[Manifest]:
    """Read a file that was found in a folder. Another tool's file has none, even if it cannot be parsed."""
    content = content_of(path)
    try:
        documents = documents_of(content, str(path), generated=False)
    except Refused:
        if may_hold_objects(content):
            raise
        return []  # such as a mkdocs.yml with Python's tags, or a tsconfig.json with comments
    return objects_in(documents, str(path))


def mappings_in(content: bytes) -> list[Json]:
    """Return the mappings in a file of helm's or kustomize's. If it cannot be parsed, they will say so."""
    with suppress(Refused):
        documents = parse_documents(content, "", repeats=True)
        return [document.content for document in documents if isinstance(document.content, dict)]
    return []


def as_json(value: object) -> bytes:
    """Write a value for helm or kustomize. In JSON, no string can be taken for a number."""
    text = json.dumps(value, ensure_ascii=False, default=str, skipkeys=True)
    return _NOT_IN_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", text).encode(errors="replace")
