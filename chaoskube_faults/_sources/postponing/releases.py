"""Gives a placeholder for the release of a HelmRelease or an Application, unless it is wanted."""

import re
from pathlib import Path

from chaoskube_faults._inputs import Refused
from chaoskube_faults._sources import files, renderers
from chaoskube_faults._sources.helm.rendering import copy_of
from chaoskube_faults._sources.manifest import ChartRelease, Manifest, Reading
from chaoskube_faults._sources.repository import real
from chaoskube_faults._sources.selection import ChartText, Text
from chaoskube_faults._sources.workspace import Workspace

_INSTALLS = re.compile(r"""toolkit\.fluxcd\.io/v|kind["']?: *["']?Application(Set)?\b""")
_NEVER_RENDERED = ("README.md", "CHANGELOG.md", "NOTES.txt", "values.schema.json")


def text_of(chart: Path, workspace: Workspace) -> ChartText | None:
    """Return the text of a chart and its dependencies, or None if it cannot be read or may hold installers."""
    selection = workspace.options.selection
    assert selection

    def read() -> ChartText | None:
        try:
            copy = copy_of(chart, workspace)
        except Refused:
            return None
        paths = (path for path in copy.folder.rglob("*") if path.is_file() and path.name not in _NEVER_RENDERED)
        texts = [Text(path.read_text("utf-8", "replace")) for path in paths]
        return None if any(_INSTALLS.search(one.content) for one in texts) else ChartText(copy.digest, texts, copy.used)

    key = ("chart text", real(chart), *map(real, workspace.options.charts))  # its dependencies may come from there
    if key not in selection.charts:
        selection.charts[key] = workspace.once(key, read)
    return selection.charts[key]


def postponed(release: ChartRelease, installer: Manifest, number: int, workspace: Workspace) -> Reading | None:
    """`number` tells apart the releases of one Application."""
    selection = workspace.options.selection
    if not selection or _is_alone_in_a_changed_file(installer, selection.changed_files):
        return None
    values = [one.content.decode(errors="replace") for one in release.values]
    names = f'release: "{release.name}", namespace: "{release.namespace}"'
    own = [names, *values, *release.set_values, *release.set_strings]
    text = Text("\n".join([*own, files.as_json(installer.spec).decode()]))
    if _INSTALLS.search(text.content) or not (chart := text_of(release.chart, workspace)):
        return None
    digest = renderers.digest([chart.digest, *own, files.as_json(installer.content), str(release.uses_default_values)])
    name = renderers.digest([release.name, release.chart.name, str(number)])
    placeholder = selection.placeholder(digest, [text, *chart.texts], name, installer.file)
    return Reading([placeholder], used=set(chart.used)) if placeholder else None


def _is_alone_in_a_changed_file(installer: Manifest, changed: set[Path]) -> bool:
    file = real(Path(installer.file))
    return file in changed and files.content_of(file).count(f"kind: {installer.content['kind']}\n".encode()) == 1
