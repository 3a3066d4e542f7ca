"""The objects in one file or stream."""

import re
import sys
from functools import cache
from pathlib import Path

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.documents import ParsedDocument, parse_documents, read_bytes

from . import headers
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


def may_hold_objects(content: bytes) -> bool:
    """Tell whether a file that cannot be parsed looks like a manifest. UTF-16 has a zero beside each letter."""
    return bool(re.search(rb"""\b(apiVersion|kind)["']?\s*:""", content.replace(b"\0", b"")))


def objects_in(documents: list[ParsedDocument], file: str, *, generated: bool = False) -> list[Manifest]:
    """Return the objects, or none for another tool's file. Lines mean nothing in `generated` text.

    A stray document among objects is refused, as kubectl refuses it: it may be the rest of one.
    """
    entries = [entry for document in documents for entry in _entries(document)]
    if not (generated or any(headers.is_object(entry.content) for entry in entries)):
        return []
    manifests = [Manifest(entry.content, file, None if generated else entry.line) for entry in entries]
    for manifest in manifests:
        headers.check(manifest)
    return manifests


def _entries(document: ParsedDocument) -> list[ParsedDocument]:
    """Unwrap a List, or the bare array that `jq .items` prints."""
    content = document.content
    if isinstance(content, dict) and str(content.get("kind")).endswith("List") and "items" in content:
        content = content["items"] or []
    if not isinstance(content, list):
        return [document._replace(content=content)]
    lines = document.item_lines or [document.line] * len(content)
    return [entry for item, line in zip(content, lines, strict=True) for entry in _entries(ParsedDocument(item, line))]
