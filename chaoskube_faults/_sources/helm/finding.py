"""Finds a chart that is kept elsewhere: under --charts by its name, or with --fetch in its repository."""

import os
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.documents import MAX_BYTES, read_bytes
from chaoskube_faults._sources import files, folders
from chaoskube_faults._sources.manifest import Json, OtherChartVersion
from chaoskube_faults._sources.repository import real
from chaoskube_faults._sources.workspace import Workspace

from . import fetching, versions
from .fetching import Wanted


class Found(NamedTuple):
    path: Path
    assumes: tuple[str, ...] = ()


def find(wanted: Wanted, workspace: Workspace) -> Found:
    """Prefer the wanted version on disk, then the repository, then the newest version on disk."""
    name = wanted.name.rpartition("/")[2]
    at_hand = on_disk(name, workspace)
    if fitting := [path for version, path in at_hand if versions.satisfies(version, wanted.version)]:
        return Found(fitting[0])
    if workspace.options.fetch and wanted.can_be_pulled:
        return Found(fetching.pull(wanted, workspace))
    if at_hand:
        version, path = at_hand[0]
        differs = OtherChartVersion(
            f"The chart {name} is judged in version {version}, from {path}, though {wanted.version} is asked for. "
            "Put that version under --charts, or add --fetch."
        )
        differs.versions = name, version, wanted.version
        return Found(path, (differs,))
    pull = ", or add --fetch to pull it" if wanted.can_be_pulled else ""
    raise Refused(f"The chart {wanted} is not on disk. Add --charts with a folder that holds it{pull}.")


def on_disk(name: str, workspace: Workspace) -> list[tuple[str, Path]]:
    """Return each version of the chart that is under --charts, the newest first."""
    return workspace.once("charts on disk", lambda: _index(workspace)).get(name.rpartition("/")[2], [])


def about(chart: Path) -> Json:
    """Return what Chart.yaml says, or nothing if it cannot be read."""
    content = b""
    with suppress(Refused, OSError, EOFError, tarfile.TarError):
        if chart.is_dir():
            content = read_bytes(chart / "Chart.yaml")
        else:
            with tarfile.open(chart) as archive:
                member = next((one for one in archive if one.name.partition("/")[2] == "Chart.yaml"), None)
                file = archive.extractfile(member) if member and member.isfile() else None
                content = file.read(MAX_BYTES) if file else b""
    return next(iter(files.mappings_in(content)), {})


def _index(workspace: Workspace) -> dict[str, list[tuple[str, Path]]]:
    """Return the versions of each name, the newest first."""
    charts: dict[str, list[tuple[str, Path]]] = {}
    for folder in workspace.options.charts:
        for path in _charts_in(folder, workspace):
            facts = about(path)
            charts.setdefault(str(facts.get("name")), []).append((str(facts.get("version")), path))
    for found in charts.values():
        found.sort(key=lambda one: versions.order_of(one[0]), reverse=True)
    return charts


def _charts_in(top: Path, workspace: Workspace) -> Iterator[Path]:
    """A link may lead anywhere only in a folder that is not a part of the repository."""

    def may_read(path: Path) -> bool:
        return not workspace.repository.surrounds(top) or workspace.repository.holds(path)

    seen = set()
    if top.is_file():
        yield top
    for name, inner, names in os.walk(top, followlinks=True):
        folder = Path(name)
        inner[:] = sorted(one for one in inner if not one.startswith("."))
        if real(folder) in seen or not may_read(folder):
            inner.clear()
        elif "Chart.yaml" in names:
            inner.clear()
            yield from [folder] if may_read(folder / "Chart.yaml") else []
        else:
            yield from filter(may_read, (folder / one for one in sorted(names) if one.endswith(folders.ARCHIVES)))
        seen.add(real(folder))
