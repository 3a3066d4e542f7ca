"""Tells files, folders, charts and kustomizations apart, and reads each in its own way.

A path that the user names must be readable. Inside a folder, what cannot be read becomes an omission, and the rest is
still read.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from chaoskube_faults._inputs import Refused
from chaoskube_faults._kube.api_versions import NEWEST
from chaoskube_faults._kube.model.validation import validated

from . import charts, files, folders, kustomizations, repeats
from .exports import as_written
from .files import STDIN
from .manifest import Json, Omission, Reading
from .options import ReadOptions


def read_inputs(paths: Sequence[Path], values: Sequence[Path] = (), kubernetes: str = NEWEST) -> Reading:
    """Read the objects to audit. `values` go to every chart, which is rendered for the version `kubernetes`."""
    reading = _checked(_read(paths, values, kubernetes))
    return replace(reading, manifests=repeats.without_hook_copies(repeats.without_repeats(reading.manifests)))


def read_environments(paths: Sequence[Path], options: ReadOptions) -> list[Reading]:
    """Read the objects to audit, with one reading for each overlay or cluster."""
    return [read_inputs(paths, options.values, options.kubernetes)]


def read_application(paths: Sequence[Path], options: ReadOptions) -> Reading:
    """Read the objects to apply. A later path may replace an object of an earlier one, as with `kubectl apply`.

    A folder's own files must be readable. Its sub-folders may be there for another purpose.
    """
    reading = _checked(_read(paths, options.values, options.kubernetes))
    for omission in reading.omissions:
        if Path(omission.name).parent in paths and Path(omission.name).is_file():
            raise Refused(omission.reason)
    return reading


def read_manifests(path: Path) -> list[Json]:
    """Read an experiment's objects, all or none. Their fields are not checked, since a variable may stand for any."""
    reading = _read([path], (), NEWEST)
    if reading.omissions:
        raise Refused(reading.omissions[0].reason)
    return [manifest.content for manifest in as_written(reading).manifests]


def _checked(reading: Reading) -> Reading:
    manifests = [replace(found, content=validated(found.content, found.place)) for found in reading.manifests]
    return as_written(replace(reading, manifests=manifests))


def _read(paths: Sequence[Path], values: Sequence[Path], kubernetes: str) -> Reading:
    if [*paths, *values].count(STDIN) > 1:
        raise Refused("- can be given only once.")
    reader, whole = _Reader(values, kubernetes), Reading()
    generated: Counter[str] = Counter()
    for path in paths:
        reading = reader.read(path)
        if not reading.manifests:
            causes = [*(omission.reason for omission in reading.omissions), *(f"skipped {s}" for s in reading.skipped)]
            raise Refused("\n  ".join([f"{files.name_of(path)} holds no Kubernetes object that can be read", *causes]))
        repeats.number_generated(reading.manifests, generated)
        reading.manifests = repeats.without_repeats(reading.manifests)
        whole.add(reading)
        files.check_limits("The input", 0, len(whole.manifests))
    if values and not reader.met_a_chart:
        raise Refused("--values is for a Helm chart, and none was given.")
    return whole


class _Reader:
    def __init__(self, values: Sequence[Path], kubernetes: str) -> None:
        self._values = [charts.read_values(path) for path in values]
        self._kubernetes = kubernetes
        self.met_a_chart = False

    def read(self, path: Path) -> Reading:
        try:
            if path.name in ("Chart.yaml", *kustomizations.FILE_NAMES) and path.is_file():
                path = path.parent
            if path != STDIN and path.exists() and folders.is_generator(path):
                return self._generate(path)
            if path != STDIN and path.is_dir():
                return self._read_folder(path)
            name = files.name_of(path)
            documents = files.documents_of(files.content_of(path), name, generated=not path.is_file())
        except OSError as error:
            raise Refused(f"Cannot read {path}: {error.strerror}") from error
        return Reading(files.objects_in(documents, name))

    def _generate(self, path: Path) -> Reading:
        if kustomization := kustomizations.file_in(path):
            return Reading(kustomizations.build(kustomization))
        self.met_a_chart = True
        return Reading(charts.render(path, self._values, self._kubernetes))

    def _read_folder(self, folder: Path) -> Reading:
        found = folders.contents_of(folder)
        files.check_limits(str(folder), sum(path.stat().st_size for path in found.files), 0)
        reading = Reading(skipped=found.skipped)
        reading.omissions += [_unread(path, cause) for path, cause in found.unreadable.items()]
        parts = kustomizations.parts_of_others(found.generators)
        readers: list[tuple[list[Path], Callable[[Path], Reading]]] = [
            (found.generators, self._generate_if_whole),
            (found.files, _read_if_manifest),
        ]
        for paths, read in readers:
            for path in (path for path in paths if path.resolve() not in parts):
                try:
                    reading.add(read(path))
                except Refused as error:
                    reading.omissions.append(_unread(path, str(error)))
        return reading

    def _generate_if_whole(self, folder: Path) -> Reading:
        if kustomizations.is_component(folder):
            return Reading(skipped=[f"{folder} (a kustomize component that no kustomization here uses)"])
        if charts.is_library(folder):
            return Reading(skipped=[f"{folder} (a library chart)"])
        return self._generate(folder)


def _read_if_manifest(path: Path) -> Reading:
    content = files.content_of(path)
    try:
        documents = files.documents_of(content, str(path), generated=False)
    except Refused:
        if files.may_hold_objects(content):
            raise
        documents = []  # such as a mkdocs.yml with Python's tags, or a tsconfig.json with comments
    manifests = files.objects_in(documents, str(path))
    return Reading(manifests) if manifests else Reading(skipped=[f"{path} (no Kubernetes object)"])


def _unread(path: Path, cause: str) -> Omission:
    return Omission(name=str(path), file=str(path), reason=cause)
