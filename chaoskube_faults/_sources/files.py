"""The objects in one file or stream."""

import re
import sys
from functools import cache
from pathlib import Path

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.documents import ParsedDocument, parse_documents, read_bytes

from .manifest import Manifest

STDIN = Path("-")
MAX_BYTES = 32 << 20
MAX_OBJECTS = 50_000


def content_of(path: Path) -> bytes:
    return read_bytes(path, MAX_BYTES) if path != STDIN and path.is_file() else _stream(path)


@cache
def _stream(path: Path) -> bytes:
    """A pipe gives its content only once."""
    if path != STDIN:
        return read_bytes(path, MAX_BYTES)
    if sys.stdin.isatty():
        raise Refused("- stands for a pipe, and nothing is piped in.")
    return sys.stdin.buffer.read(MAX_BYTES + 1)


def name_of(path: Path) -> str:
    return "standard input" if path == STDIN else str(path)


def documents_of(content: bytes, name: str, *, generated: bool) -> list[ParsedDocument]:
    check_limits(name, len(content), len(re.findall(rb"^kind:", content, re.MULTILINE)))  # before the slow part
    return parse_documents(content, name, repeats=generated)


def check_limits(name: str, size: int, count: int) -> None:
    if size > MAX_BYTES:
        raise Refused(f"{name} is larger than the limit of {MAX_BYTES >> 20} MiB")
    if count > MAX_OBJECTS:
        raise Refused(f"{name} holds more than the limit of {MAX_OBJECTS} objects")


def is_kubernetes(document: ParsedDocument) -> bool:
    return isinstance(document.content, dict) and bool(document.content.keys() & {"apiVersion", "kind"})


def objects_in(documents: list[ParsedDocument], file: str, *, with_lines: bool = True) -> list[Manifest]:
    found = []
    for number, entry in enumerate((entry for document in documents for entry in _entries(document)), 1):
        item = entry.content
        manifest = Manifest(item, file, entry.line if with_lines else None)
        typed = isinstance(item, dict) and all(isinstance(item.get(key), str) for key in ("apiVersion", "kind"))
        if not (typed and isinstance(item.get("metadata"), dict) and item["metadata"].get("name")):
            raise Refused(f"{manifest.place}: object {number} needs an apiVersion, a kind and a metadata.name")
        found.append(manifest)
    return found


def _entries(document: ParsedDocument) -> list[ParsedDocument]:
    content = document.content
    if not (isinstance(content, dict) and str(content.get("kind")).endswith("List") and "items" in content):
        return [document]
    items = content["items"] if isinstance(content["items"], list) else []
    return [
        ParsedDocument(item, line) for item, line in zip(items, document.item_lines or [None] * len(items), strict=True)
    ]
