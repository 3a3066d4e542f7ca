"""Gives a placeholder for a kustomization, unless it is wanted or only building it can tell what it takes in."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from chaoskube_faults._inputs import Refused
from chaoskube_faults._kube.api_versions import BUILT_IN
from chaoskube_faults._sources import files, folders, renderers
from chaoskube_faults._sources.helm import finding
from chaoskube_faults._sources.kustomize.staging import Additions
from chaoskube_faults._sources.manifest import Json, Reading
from chaoskube_faults._sources.repository import real
from chaoskube_faults._sources.selection import ChartText, Text
from chaoskube_faults._sources.workspace import Workspace

from .releases import text_of

_LISTS_OF_PARTS = ("resources", "bases", "components")
_NAMES_MORE = {"generators", "transformers", "validators", "helmcharts", "helmchartinflationgenerator"}
_NAMES_PATHS = re.compile(r"""kustomize\.toolkit\.fluxcd\.io/v|kind["']?: *["']?Application(Set)?\b""")
# With these, it gives something to other installers, takes something from them, or can rewrite any field.
_NOT_SELF_CONTAINED = re.compile(
    r"""kind["']?: *["']?(ConfigMap|Secret)\b|Generator|chartRef|valuesFiles|\$\{|\$\(|replacements|\x00""",
    re.IGNORECASE,
)
_API_VERSION = re.compile(r"""apiVersion["']?: *["']?([^\s"',}]*)""")
_UNSEEN_BY_CHARTS = ("helm.toolkit.fluxcd.io/", "kustomize.config.k8s.io/")  # others are among their capabilities


class _MustBeBuilt(Exception):
    pass


def postponed(folder: Path, workspace: Workspace, additions: Additions | None = None) -> Reading | None:
    """Without `additions` it is an overlay, which is an environment of its own."""
    if not (selection := workspace.options.selection):
        return None
    try:
        used, contents = _taken_in(folder, additions, workspace)
        if not selection.changed_files.isdisjoint(contents):
            return None
        asked = files.as_json([additions.asked_by.spec, additions.fields]).decode() if additions else ""
        written = "\n".join(content.decode(errors="replace") for content in contents.values())
        if _NAMES_PATHS.search(written) or (not additions and "HelmRelease" in written):
            return None
        charts = _charts_of(f"{written}\n{asked}", contents, additions, workspace) if additions else []
    except (_MustBeBuilt, Refused, OSError):
        return None
    namespace = (additions and additions.fields.get("namespace")) or workspace.options.namespace or "default"
    names = [os.path.relpath(path, real(folder)) for path in contents]
    digest = renderers.digest([asked, *names, *contents.values(), *(chart.digest for chart in charts)])
    own = Text(f'{written}\n{asked}\nnamespace: "{namespace}"')
    texts = [own, *(text for chart in charts for text in chart.texts)] if additions else []
    name = renderers.digest([additions.asked_by.identity if additions else "", os.path.relpath(folder)])
    if not (placeholder := selection.placeholder(digest, texts, name, str(folder))):
        return None
    return Reading([placeholder], used=used.union(*(chart.used for chart in charts)))


def _taken_in(folder: Path, additions: Additions | None, workspace: Workspace) -> tuple[set[Path], dict[Path, bytes]]:
    """Return the real paths of its files and kustomizations, and the content of each file."""
    pending = list(_named_in(additions.fields, folder)) if additions else []
    for part in [folder] if not additions or additions.resources is None else additions.resources:
        if not isinstance(part, Path):
            raise _MustBeBuilt
        pending.append(part)
    used, contents = set(), {}
    while pending:
        if (path := real(pending.pop())) in used:
            continue
        file = folders.kustomization_in(path) if path.is_dir() else path
        if not file:
            continue
        if not workspace.repository.holds(file):
            raise _MustBeBuilt
        used |= {path, file}
        contents[file] = files.content_of(file)
        if file != path:
            pending += _named_in(next(iter(files.mappings_in(contents[file])), {}), path)
    return used, contents


def _named_in(settings: Json, folder: Path) -> Iterator[Path]:
    """Yield each path that any text in a kustomization names, whatever its field."""
    for key, value in settings.items():
        field = str(key).casefold()
        if field in _NAMES_MORE:
            raise _MustBeBuilt
        for text in _texts_in(value):
            names = (name for name in {text, text.rpartition("=")[2]} if name.strip() and name.isprintable())
            found = [folder / name for name in sorted(names) if os.path.exists(folder / name)]  # noqa: PTH110
            if field in _LISTS_OF_PARTS and not found:  # it may be remote
                raise _MustBeBuilt
            yield from (path for path in found if field in _LISTS_OF_PARTS or path.is_file())


def _texts_in(value: Any, under: str | None = None, key: object = None) -> Iterator[str]:
    """Yield every text at any depth, or only those whose key is `under`."""
    if isinstance(value, str) and under in (None, key):
        yield value
    pairs = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for name, inner in pairs:
        yield from _texts_in(inner, under, name)


def _charts_of(text: str, contents: dict[Path, bytes], additions: Additions, workspace: Workspace) -> list[ChartText]:
    """Return every chart that its HelmReleases may turn out to name."""
    versions = set(_API_VERSION.findall(text)) - BUILT_IN.keys()
    if _NOT_SELF_CONTAINED.search(text) or not all(version.startswith(_UNSEEN_BY_CHARTS) for version in versions):
        raise _MustBeBuilt
    if "HelmRelease" not in text:
        return []
    if "chart" in str(additions.fields):
        raise _MustBeBuilt
    names: set[str] = set()
    for content in (content for content in contents.values() if b"chart" in content):
        documents = files.mappings_in(content)
        if not documents or any(one.get("kind") != "HelmRelease" and "chart" in str(one) for one in documents):
            raise _MustBeBuilt  # it may be a patch
        names.update(_texts_in(documents, "chart"))
    charts = [text_of(path, workspace) for name in sorted(names) for path in _charts_named(name, additions, workspace)]
    if not all(charts):
        raise _MustBeBuilt
    return list(filter(None, charts))


def _charts_named(name: str, additions: Additions, workspace: Workspace) -> list[Path]:
    def find() -> list[Path]:
        repository = workspace.repository
        places = (root / name.strip("/") for root in repository.possible_roots(additions.asked_by.file))
        here = [path for path in places if repository.holds(path) and path.exists() and folders.is_chart(path)]
        return [*here, *(path for _, path in finding.on_disk(name, workspace))]

    found = workspace.once(("charts named", name, Path(additions.asked_by.file).parent), find)
    if workspace.options.fetch and not name.startswith("."):
        raise _MustBeBuilt
    return found
