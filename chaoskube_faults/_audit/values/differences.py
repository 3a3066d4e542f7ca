"""Finds the fields in which two renderings of a chart differ. It names them, and never gives what they hold."""

from collections.abc import Iterator, Mapping
from typing import Any

from chaoskube_faults._kube.model import Identity
from chaoskube_faults._sources import Manifest

type FieldPath = tuple[str, ...]  # an entry of a list of named things is written as [NAME]
type Rendering = Mapping[Identity, Manifest]
type Difference = tuple[Identity, FieldPath]  # the path is empty for an object that only one has


def between(before: Rendering, after: Rendering) -> list[Difference]:
    return [
        (identity, path)
        for identity in dict.fromkeys([*before, *after])
        for path in (
            _paths(before[identity].content, after[identity].content, ())
            if identity in before and identity in after
            else [()]
        )
    ]


def field_at(content: Any, path: FieldPath) -> Any:
    for key in path:
        content = (_as_mapping(content) or {}).get(key)
    return content


def spelled(path: FieldPath) -> str:
    return ".".join(path).replace(".[", "[")


def _paths(before: Any, after: Any, path: FieldPath) -> Iterator[FieldPath]:
    if before == after:
        return
    old, new = _as_mapping(before), _as_mapping(after)
    if old is None or new is None:
        yield path
        return
    for key in dict.fromkeys([*old, *new]):
        yield from _paths(old.get(key), new.get(key), (*path, str(key)))


def _as_mapping(value: Any) -> dict[Any, Any] | None:
    if isinstance(value, list) and all(isinstance(entry, dict) and "name" in entry for entry in value):
        named = {f"[{entry['name']}]": entry for entry in value}
        return named if len(named) == len(value) else None
    return value if isinstance(value, dict) else None
