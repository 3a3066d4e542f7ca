"""Describes a fix, and gives each of its patches and new objects a file name and a text."""

import hashlib
import re
import textwrap
from collections.abc import Sequence

import yaml

from chaoskube_faults._incidents.shared_rules.changes import Change
from chaoskube_faults._inputs.printing import one_line

from .findings import Fix, FixFile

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


def file_of(change: Change) -> FixFile:
    lines = [line for text in (change.summary, f"Cost: {change.cost}") for line in textwrap.wrap(one_line(text), 110)]
    ordered = {key: change.content[key] for key in ("apiVersion", "kind", "metadata")} | change.content
    text = "".join(f"# {line}\n" for line in lines) + yaml.dump(
        list(change.operations) or ordered, Dumper=yaml.CSafeDumper, sort_keys=False
    )
    return FixFile(name=f"{safe_name(*change.target, change.topic)}.yaml", text=text)
