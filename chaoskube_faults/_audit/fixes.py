"""Describes a fix, and gives each of its patches and new objects a file name and a text."""

import hashlib
import json
import pickle
import re
import textwrap
from collections.abc import Iterator, Sequence
from functools import lru_cache

import yaml

from chaoskube_faults._incidents.shared_rules.changes import Change
from chaoskube_faults._inputs.printing import one_line
from chaoskube_faults._kube import Json
from chaoskube_faults._sources.helm import values
from chaoskube_faults._sources.manifest import ChartRelease

from .findings import Fix, FixFile

COMPONENT = {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component"}
_SHORTEST_SECRET = 4
_LONGEST_NAME = 240  # bytes, of the 255 that file systems allow


def safe_name(*parts: str) -> str:
    """Join the parts into a file name without a suffix."""
    name = re.sub(r"[^a-z0-9_.-]", "-", ".".join(parts).lower())
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[: _LONGEST_NAME - 9]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def described(changes: Sequence[Change]) -> Fix:
    return Fix(
        summary=" ".join(dict.fromkeys(change.summary for change in changes)),
        cost=" ".join(dict.fromkeys(change.cost for change in changes)),
        files=list(map(file_of, changes)),
        verified=None,
        doubt=None,
    )


def repeats_a_value(change: Change, release: ChartRelease) -> bool:
    """Tell whether a change copies a probe's header or command that may hold a secret from the user's values."""
    copied = (
        re.findall(r'"(httpHeaders|command)": (\[.*)', json.dumps(change.content)) if "startup" in change.topic else []
    )
    if not copied or not (given := list(_texts_in(values.given_to(release)))):
        return False
    return any(field == "httpHeaders" or json.dumps(text)[1:-1] in rest for field, rest in copied for text in given)


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(inner)
    elif not isinstance(value, bool | None) and len(text := str(value)) >= _SHORTEST_SECRET:
        yield text


def file_of(change: Change) -> FixFile:
    ordered = {key: change.content[key] for key in ("apiVersion", "kind", "metadata")} | change.content
    parts = [list(change.operations)] if change.operations else [{key: value} for key, value in ordered.items()]
    body = "".join(_as_yaml(pickle.dumps(part)) for part in parts)
    text = comment(change.summary) + comment(f"Cost: {change.cost}") + body
    return FixFile(name=f"{safe_name(*change.target, change.topic)}.yaml", text=text)


@lru_cache(maxsize=256)
def _as_yaml(pickled: bytes) -> str:
    """Write one part of a file. Most are the same in many fixes, and to write each anew took a tenth of an audit."""
    return yaml.dump(pickle.loads(pickled), Dumper=yaml.CSafeDumper, sort_keys=False)


def comment(text: str) -> str:
    return _as_comment(one_line(text))


@lru_cache(maxsize=256)
def _as_comment(text: str) -> str:
    return "".join(f"# {line}\n" for line in textwrap.wrap(text, 110))


def in_one_line(mapping: Json) -> str:
    return yaml.dump(mapping, Dumper=yaml.CSafeDumper, sort_keys=False, default_flow_style=True, width=1 << 20).strip()
