"""Fixes as files: patches and new objects, in a kustomize component."""

import re
import textwrap
from collections.abc import Sequence
from pathlib import Path

import yaml

from chaoskube_faults._incidents.changes import Change
from chaoskube_faults._inputs import Refused

from .findings import Fix, FixFile

_MARK = "# Written by `chaoskube-faults audit`.\n"
_INDEX = "kustomization.yaml"


def safe_name(*parts: str) -> str:
    return re.sub(r"[^\w.-]", "-", ".".join(parts)).lower()


def described(changes: Sequence[Change]) -> Fix:
    return Fix(
        summary=" ".join(dict.fromkeys(change.summary for change in changes)),
        cost=" ".join(dict.fromkeys(change.cost for change in changes)),
        files=list(map(_file_of, changes)),
        verified=None,
        doubt=None,
    )


def _file_of(change: Change) -> FixFile:
    lines = [*textwrap.wrap(change.summary, 110), *textwrap.wrap(f"Cost: {change.cost}", 110)]
    ordered = {key: change.content[key] for key in ("apiVersion", "kind", "metadata")} | change.content
    text = "".join(f"# {line}\n" for line in lines) + yaml.dump(ordered, Dumper=yaml.CSafeDumper, sort_keys=False)
    return FixFile(name=f"{safe_name(*change.target, change.topic)}.yaml", text=text)


def check_folder(folder: Path, inputs: Sequence[Path]) -> None:
    if around := [path for path in inputs if folder.resolve().is_relative_to(path.resolve())]:
        raise Refused(f"--fix-dir {folder} is inside {around[0]}, so the next audit would read it. Choose another.")
    for path in sorted(folder.glob("*.yaml")):
        if not _is_ours(path):
            raise Refused(f"--fix-dir {folder} holds {path.name}, which no audit wrote. Choose an empty folder.")


def write(folder: Path, changes: Sequence[Change]) -> None:
    """In place of an earlier audit's."""
    for earlier in filter(_is_ours, folder.glob("*.yaml")):
        earlier.unlink()
    files = {(file := _file_of(change))["name"]: (file["text"], change.is_new) for change in changes}
    for name, (text, _) in files.items():
        (folder / name).write_text(_MARK + text, "utf-8")
    component = {
        "apiVersion": "kustomize.config.k8s.io/v1alpha1",
        "kind": "Component",
        "resources": [name for name, (_, is_new) in files.items() if is_new],
        "patches": [{"path": name} for name, (_, is_new) in files.items() if not is_new],
    }
    (folder / _INDEX).write_text(_MARK + yaml.safe_dump(component, sort_keys=False), "utf-8")


def _is_ours(path: Path) -> bool:
    return path.is_file() and path.read_bytes().startswith(_MARK.strip().encode())
