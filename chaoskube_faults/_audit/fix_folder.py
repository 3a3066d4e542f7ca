"""The folder of `--fix-dir`: a kustomize component for each environment, which a team may edit and deploy from.

Beside it lie the values and the patches of each Helm release.

An audit only adds to it. The one file that it changes is the component's kustomization.yaml, which gains entries.
"""

import io
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path, PurePosixPath

import yaml

from chaoskube_faults._incidents.shared_rules.changes import Change
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.documents import read_documents, read_mapping
from chaoskube_faults._inputs.saving import create_file, has_text, replace_file, writing_to
from chaoskube_faults._kube import Json
from chaoskube_faults._sources import Manifest
from chaoskube_faults._sources.folders import kustomization_in

from .findings import FixFile
from .fixes import COMPONENT, file_of

_MARK = "# Written by `chaoskube-faults audit`."
_INDEX = "kustomization.yaml"
_MAX_BYTES = 32 << 20


def check(folder: Path, inputs: Sequence[Path]) -> None:
    """Refuse a folder where the fixes would be read as manifests, or would change what the user's files mean."""
    for path in inputs:
        if folder.resolve().is_relative_to(path.resolve()) and not _may_hold_fixes(path, folder):
            raise Refused(
                f"--fix-dir {folder} is inside {path}, so it could be applied as manifests. Choose another folder."
            )
    index, files = kustomization_in(folder), sorted([*folder.glob("*.yaml"), *folder.glob("*.yml")])
    if index and (index.name != _INDEX or _read_index(index).get("kind") != "Component"):
        raise Refused(f"--fix-dir {folder} has a kustomization of its own. Choose another folder.")
    if files and not any(map(_is_marked, files)):
        raise Refused(f"--fix-dir {folder} holds {files[0].name}, which no audit wrote. Choose an empty folder.")


def _may_hold_fixes(path: Path, folder: Path) -> bool:
    """A kustomization applies only what it lists, and nobody applies all files of a repository."""
    is_repository = path.resolve() == Path.cwd() or (path / ".git").exists()
    is_in_chart = any((place / "Chart.yaml").exists() for place in folder.resolve().parents)
    return bool(kustomization_in(path)) or (is_repository and not is_in_chart and folder.resolve() != path.resolve())


def add(folder: Path, changes: Sequence[Change], audited: Sequence[Manifest]) -> list[str]:
    """Write the changes that have no file yet, and return what the user should know about the others."""
    index, notes = folder / _INDEX, []
    before = _read_index(index) if index.exists() else None
    listed = {name for section in ("resources", "patches") for name in _names_in(before or {}, section)}
    entries: dict[str, list[object]] = {"resources": [], "patches": []}
    files = {(file := file_of(change))["name"]: (f"{_MARK}\n{file['text']}", change) for change in changes}
    for name, (text, change) in files.items():
        is_created = create_file(folder / name, text)
        if not is_created and not has_text(folder / name, text):
            notes.append(
                f"{folder / name} differs from the fix that this audit would write, and was kept. To get the new fix, "
                "delete it and audit again."
            )
        if name in listed:
            continue
        if is_created or before is None:
            entries["resources" if change.is_new else "patches"].append(_entry_for(change, name))
        else:  # someone took it out, to do without this fix
            notes.append(f"{name} is not listed in {index}, so kustomize does not apply that fix. Add it there.")
    if before is None:
        create_file(index, f"{_MARK}\n{yaml.dump(COMPONENT | entries, Dumper=yaml.CSafeDumper, sort_keys=False)}")
    elif any(entries.values()):
        _extend(index, entries)
    return [*notes, *_orphans(folder, _names_in(before or {}, "patches"), audited)]


class ReleaseFiles:
    """The files of Helm releases. One whose name is taken by other content gets a number, such as web.values.2.yaml."""

    def __init__(self) -> None:
        self._texts: dict[Path, str] = {}
        self._notes: list[str] = []

    def name_file(self, folder: Path, stem: str, text: str) -> FixFile:
        return self._named(folder, stem, {".yaml": text})[0]

    def name_folder(self, folder: Path, stem: str, files: Sequence[FixFile]) -> list[FixFile]:
        return self._named(folder, stem, {f"/{file['name']}": file["text"] for file in files})

    def write(self) -> list[str]:
        """Write all that was named, and return what the user should know about it."""
        for path, text in self._texts.items():
            with writing_to(path):
                path.parent.mkdir(parents=True, exist_ok=True)
            create_file(path, text)
        return self._notes

    def _named(self, folder: Path, stem: str, by_ending: dict[str, str]) -> list[FixFile]:
        def is_free(name: str) -> bool:
            if (folder / name).is_symlink() or (folder / name).is_file():
                return False
            return all(self._may_hold(folder / f"{name}{ending}", text) for ending, text in by_ending.items())

        free = next(filter(is_free, (f"{stem}.{number}" if number > 1 else stem for number in count(1))))
        self._texts |= {folder / f"{free}{ending}": f"{_MARK}\n{text}" for ending, text in by_ending.items()}
        if free != stem:
            first, new = (folder / f"{name}{'.yaml' * ('.yaml' in by_ending)}" for name in (stem, free))
            self._notes.append(
                f"{first} differs from the fix that this audit found, and was kept. The new fix is in {new}."
            )
        return [FixFile(name=f"{free}{ending}", text=text) for ending, text in by_ending.items()]

    def _may_hold(self, path: Path, text: str) -> bool:
        marked = f"{_MARK}\n{text}"
        return self._texts.get(path, marked) == marked and (not os.path.lexists(path) or has_text(path, marked))


def _entry_for(change: Change, name: str) -> object:
    if change.is_new:
        return name
    target = {"kind": change.content["kind"], **change.content["metadata"]}  # a JSON patch does not name its object
    return {"path": name, "target": target} if change.operations else {"path": name}


def _is_marked(path: Path) -> bool:
    with suppress(OSError):
        return _MARK.encode() in path.read_bytes()
    return False


def _read_index(index: Path) -> Json:
    content = read_mapping(index, "kustomization", _MAX_BYTES)
    for section in ("resources", "patches"):
        if not isinstance(content.get(section) or [], list):
            raise Refused(f"{index}: {section} should be a list.")
    return content


def _names_in(index: Json, section: str) -> list[str]:
    paths = (entry.get("path") if isinstance(entry, dict) else entry for entry in index.get(section) or ())
    return [str(PurePosixPath(path)) for path in paths if isinstance(path, str)]


def _extend(index: Path, entries: dict[str, list[object]]) -> None:
    """Append the entries, and keep the file's comments, order, quotes and line endings."""
    from ruamel.yaml import YAML  # slow to import

    editor, before, after = YAML(), index.read_bytes(), io.BytesIO()
    editor.preserve_quotes, editor.width = True, 4096
    content = editor.load(before.replace(b"\r\n", b"\n"))
    for section, added in entries.items():
        if content.get(section):
            content[section].extend(added)
        elif added:
            content[section] = added
    editor.dump(content, after)
    replace_file(index.resolve(), after.getvalue().replace(b"\n", b"\r\n" if b"\r\n" in before else b"\n"))


def _orphans(folder: Path, patches: list[str], audited: Sequence[Manifest]) -> Iterator[str]:
    """Name the earlier patches whose object is gone, since kustomize refuses to build with one."""
    present = {manifest.identity for manifest in audited}
    for path in filter(_is_marked, (folder / name for name in patches)):
        with suppress(Refused, LookupError, TypeError, AttributeError):  # it was edited into something else
            target = Manifest(read_documents(path)[0], str(path))
            if target.identity not in present:
                yield (
                    f"{path} patches {target.title}, which is not in this input. "
                    f"If that is gone for good, remove the file and its entry in {_INDEX}."
                )
