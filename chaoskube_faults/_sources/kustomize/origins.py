"""Finds the place that a person would edit to change what kustomize built."""

import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.documents import parse_documents
from chaoskube_faults._sources import files
from chaoskube_faults._sources.manifest import INSTALLERS, Json, Manifest

# A patch that sets one of these overrules the manifest in something that a verdict depends on.
_DECISIVE = re.compile(
    r"\b(replicas|strategy|updateStrategy|minAvailable|maxUnavailable|minReplicas|affinity|topologySpreadConstraints"
    r"|terminationGracePeriodSeconds|lifecycle|readinessProbe|imagePullPolicy|failurePolicy)\b"
)
_DECISIVE_FOR_AN_INSTALLER = re.compile(r"\b(values|valuesObject|parameters|postRenderers)\b")


class Patch(NamedTuple):
    kind: str  # both are patterns, as in a patch's target
    name: str
    file: str
    line: int | None
    reach: range  # the numbers of the staged files that it can change
    text: str = "replicas"

    def changes(self, built: Manifest, written_name: str, number: int) -> bool:
        decisive = _DECISIVE_FOR_AN_INSTALLER if built.kind in INSTALLERS else _DECISIVE
        return (
            number in self.reach
            and _matches(self.kind, built.content["kind"])
            and any(_matches(self.name, name) for name in (written_name, built.name))
            and bool(decisive.search(self.text))
        )


def _matches(pattern: str, text: str) -> bool:
    """Take only alternatives and wildcards, since a whole regular expression could take Python for ever."""
    return not pattern or any(fnmatchcase(text, one) for one in pattern.strip("^$()").replace(".*", "*").split("|"))


def patches_in(text: bytes, target: Json, file: str, line: int | None, reach: range) -> Iterator[Patch]:
    """Yield the patches in a file, or in a text that stands at `line`."""
    if target.keys() & {"labelselector", "annotationselector"}:
        return
    with suppress(Refused):  # kustomize will tell
        for document in parse_documents(text, file, repeats=True):
            content = document.content if isinstance(document.content, dict) else {}
            metadata = content["metadata"] if isinstance(content.get("metadata"), dict) else {}
            aim = target or {"kind": content.get("kind"), "name": metadata.get("name")}
            kind, name = str(aim.get("kind", "")), str(aim.get("name", ""))
            yield Patch(kind, name, file, line or document.line, reach, str(document.content))


def headers_in(file: Path) -> list[tuple[str, str, int | None]]:
    """Return the kind, name and line of each object. Their other fields may be incomplete until they are patched."""
    with suppress(Refused):
        entries = files.entries_of(parse_documents(files.content_of(file), str(file), repeats=True))
        objects = [entry for entry in entries if isinstance(entry.content, dict)]
        named = [entry for entry in objects if isinstance(entry.content.get("metadata"), dict)]
        return [(str(one.content.get("kind")), str(one.content["metadata"].get("name")), one.line) for one in named]
    return []


def closest(built: Manifest, headers: list[tuple[str, str, int | None]]) -> tuple[str, int | None]:
    """Return the name and line with which it is written. Its name may have gained a prefix, a suffix or a variable."""
    of_its_kind = [(name, line) for kind, name, line in headers if kind == built.content["kind"]]
    alike = [one for one in of_its_kind if one[0] in built.name]
    alike = alike or [one for one in of_its_kind if "${" in one[0]] or of_its_kind
    return max(alike, key=lambda one: len(one[0]), default=(built.name, 1))
