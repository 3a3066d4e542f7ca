"""Tells files, folders, charts and kustomizations apart, and reads each in its own way."""

from collections.abc import Sequence
from pathlib import Path

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.documents import SUFFIXES

from . import charts, files, kustomizations
from .exports import as_written
from .files import STDIN
from .manifest import Json, Manifest, Reading
from .shapes import checked

DEFAULT_KUBERNETES = "1.34"


def read_inputs(paths: Sequence[Path], values: Sequence[Path] = (), kubernetes: str = DEFAULT_KUBERNETES) -> Reading:
    """`values` go to every chart, and `kubernetes` is the version that charts are rendered for."""
    reading = _read(paths, values, kubernetes)
    return as_written(Reading([checked(manifest) for manifest in reading.manifests], reading.skipped))


def read_manifests(path: Path) -> list[Json]:
    """Only the objects. Their fields are not checked, since an experiment's variable may stand for any of them."""
    return [manifest.content for manifest in as_written(_read([path], (), DEFAULT_KUBERNETES)).manifests]


def _read(paths: Sequence[Path], values: Sequence[Path], kubernetes: str) -> Reading:
    if [*paths, *values].count(STDIN) > 1:
        raise Refused("- can be given only once.")
    reader, whole = _Reader(values, kubernetes), Reading()
    for path in paths:
        reading = reader.read(path)
        if not reading.manifests:
            raise Refused("\n  skipped ".join([f"{files.name_of(path)} holds no Kubernetes object", *reading.skipped]))
        whole.add(reading)
        files.check_limits("The input", 0, len(whole.manifests))
    if values and not reader.met_a_chart:
        raise Refused("--values is for a Helm chart, and none was given.")
    return whole


class _Reader:
    def __init__(self, values: Sequence[Path], kubernetes: str) -> None:
        self._values = values
        self._kubernetes = kubernetes
        self.met_a_chart = False

    def read(self, path: Path) -> Reading:
        if path.name in ("Chart.yaml", *kustomizations.FILE_NAMES) and path.is_file():
            path = path.parent
        if path != STDIN and path.exists() and _is_generator(path):
            return Reading(self._generate(path))
        if path != STDIN and path.is_dir():
            return self._read_folder(path)
        name = files.name_of(path)
        documents = files.documents_of(files.content_of(path), name, generated=not path.is_file())
        return Reading(files.objects_in(documents, name))

    def _generate(self, path: Path) -> list[Manifest]:
        if kustomization := kustomizations.file_in(path):
            return kustomizations.build(kustomization)
        self.met_a_chart = True
        return charts.render(path, self._values, self._kubernetes)

    def _read_folder(self, folder: Path) -> Reading:
        """Its own files come last, so that they have the last word on an object."""
        found = _walk(folder)
        plain = [path for path in found if path.is_file()]
        files.check_limits(str(folder), sum(path.stat().st_size for path in plain), 0)
        own = _read_files([path for path in plain if path.parent == folder])
        try:
            reading = self._read_deeper([path for path in found if path.is_dir() or path.parent != folder])
        except Refused as error:
            if not own.manifests:
                raise
            reading = Reading(skipped=[f"the folders in {folder} ({error})"])  # they may be there for another purpose
        reading.add(own)
        return reading

    def _read_deeper(self, paths: list[Path]) -> Reading:
        overlays = [file for path in paths if (file := kustomizations.file_in(path))]
        parts = {part for file in overlays for part in kustomizations.parts_of(file)}
        paths = [path for path in paths if path.resolve() not in parts]
        reading = _read_files([path for path in paths if path.is_file()])
        makers: dict[str, Path] = {}
        for path in filter(Path.is_dir, paths):
            for manifest in self._generate(path):
                if (other := makers.setdefault(manifest.identity, path)) != path and manifest.kind != "Namespace":
                    raise Refused(f"{other} and {path} both make {manifest.title}: name one of them")
                reading.manifests.append(manifest)
        return reading


def _is_generator(path: Path) -> bool:
    return charts.is_chart(path) or bool(kustomizations.file_in(path))


def _walk(folder: Path) -> list[Path]:
    """The YAML and JSON files at any depth, and the folders that helm or kustomize reads."""

    def refuse(error: OSError) -> None:
        raise Refused(f"Cannot read {error.filename}: {error.strerror}")

    found = []
    for parent, folders, names in folder.walk(on_error=refuse):
        if _is_generator(parent):
            found.append(parent)
            folders.clear()
        else:
            folders[:] = [name for name in folders if not name.startswith(".")]
            visible = [parent / name for name in names if not name.startswith(".")]
            found += [path for path in visible if path.suffix.lower() in SUFFIXES and not path.is_dir()]
    return sorted(found)


def _read_files(paths: list[Path]) -> Reading:
    reading = Reading()
    for path in paths:
        documents = files.documents_of(files.content_of(path), str(path), generated=False)
        if any(map(files.is_kubernetes, documents)):
            reading.manifests += files.objects_in(documents, str(path))
        else:
            reading.skipped.append(f"{path} (no Kubernetes object)")
    return reading
