"""Builds a kustomization, and gives each object its place."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

from chaoskube_faults._inputs import Refused
from chaoskube_faults._sources import complaints, files, renderers
from chaoskube_faults._sources.manifest import Json, Manifest, Reading
from chaoskube_faults._sources.repository import without_credentials
from chaoskube_faults._sources.workspace import Workspace

from . import origins
from .staging import STAGED, Additions, StagingArea

_ORIGIN = "config.kubernetes.io/origin"
# Takes the YAML of one object, and returns it changed, with what had to be assumed.
type Filter = Callable[[bytes], tuple[bytes, list[str]]]


def build(
    folder: Path, workspace: Workspace, used: set[Path], additions: Additions | None = None, after: Filter | None = None
) -> Reading:
    """Build it. `used` gains the paths that it takes in, even if it fails."""
    stage: StagingArea = StagingArea(workspace, used, lambda copy: files.mappings_in(_run(stage, copy)))
    try:
        output = _run(stage, stage.add(folder, additions))
    except (Refused, OSError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        lacking = [f"It may need {omission.name}. {omission.reason}" for omission in stage.reading.omissions]
        raise Refused(" ".join([f"kustomize cannot build {folder}: {cause}{'.' * bool(lacking)}", *lacking])) from None
    reading, name = stage.reading, f"what {folder} builds"
    files.check_limits(name, 0, len(texts := re.split(rb"(?m)^---\n", output)))
    headers_in = cache(origins.headers_in)
    for text in texts:
        filtered, assumes = after(text) if after else (text, [])
        for document in files.entries_of(files.documents_of(filtered, name, generated=True)):
            number = _take_origin(document.content)
            source = stage.sources[number if number is not None and number < len(stage.sources) else 0]
            file = source.file if isinstance(source, Manifest) else str(source)
            (built,) = files.objects_in([document], file, generated=True)
            if isinstance(source, Manifest):
                written_name, built = source.name, replace(source, content=built.content)
            elif built.kind.startswith("CustomResourceDefinition."):  # large, and never a finding's place
                written_name = built.name
            else:
                written_name, line = origins.closest(built, headers_in(source))
                built = replace(built, line=line)
            for patch in (one for one in stage.patches if one.changes(built, written_name, number or 0)):
                built = replace(built, file=patch.file, line=patch.line)
            reading.manifests.append(replace(built, overlay=str(folder)).assuming(*assumes))
    reading.assume(*(f"{folder} is built without {omission.name}." for omission in reading.omissions))
    return reading


def _run(stage: StagingArea, copy: Path) -> bytes:
    def run() -> bytes:
        git = {"GIT_ALLOW_PROTOCOL": "https:http:ssh" if stage.is_remote else "none", "GIT_TERMINAL_PROMPT": "0"}
        try:
            return renderers.run("kustomize", ["build", str(copy)], git)
        except renderers.Failed as error:
            message = STAGED.sub(lambda found: _folder_of(stage, int(found[1])), str(error))
            message = re.sub(r"\w+://[^\s'\"]+", lambda url: without_credentials(url[0]), message)
            raise Refused(complaints.of_kustomize(message)) from None

    if stage.is_remote:  # a branch may have moved
        return run()
    return renderers.remembered(
        stage.workspace, "kustomize", [renderers.digest_of_folder(stage.folder), copy.name], run
    )


def _folder_of(stage: StagingArea, number: int) -> str:
    source = stage.sources[min(number, len(stage.sources) - 1)]
    return os.path.dirname(source.file if isinstance(source, Manifest) else source) or "."  # noqa: PTH120


def _take_origin(content: Json) -> int | None:
    """Remove kustomize's note of where an object came from, and return the number of that staged file."""
    metadata = content.get("metadata") if isinstance(content, dict) else None
    if not isinstance(metadata, dict) or not isinstance(annotations := metadata.get("annotations"), dict):
        return None
    origin = str(annotations.pop(_ORIGIN, ""))
    if not annotations:
        del metadata["annotations"]
    found = STAGED.search(origin)
    return int(found[1]) if found else None
