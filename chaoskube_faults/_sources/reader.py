"""Reads the paths that the user gave: for an audit, for `--apply`, or for an experiment."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.phrases import listed

from . import environments, files, repeats
from .exports import as_written
from .files import STDIN
from .helm.values import read_values
from .manifest import Json, Reading
from .options import ReadOptions
from .repository import Repository, following_links_once
from .roots import Reader, Root
from .workspace import Workspace

_NAMED = 20


class NoChartGiven(Refused):
    """The paths are readable, but an option for charts has none to apply to."""


def read_environments(paths: Sequence[Path], options: ReadOptions) -> list[Reading]:
    """Read the objects to audit, with one reading for each overlay or cluster. A lone one has no `environment`."""
    by_path = _read(paths, options, looks_below_generators=True)
    groups = environments.joined({path: environments.grouped(path, roots) for path, roots in by_path.items()})
    readings = _readings(groups, paths)
    for reading in readings:
        reading.manifests = repeats.without_hook_copies(reading.manifests)
    return readings


def read_application(paths: Sequence[Path], options: ReadOptions) -> Reading:
    """Read the objects to apply. A later path may replace an object of an earlier one, as with `kubectl apply`.

    A folder's own files must be readable. Its sub-folders may be there for another purpose.
    """
    whole = Reading()
    generated: Counter[str] = Counter()
    for path, roots in _read(paths, options).items():
        readings = _readings(environments.grouped(path, roots, is_applied=True), paths, generated)
        if len(readings) > 1:
            names = listed([str(reading.environment) for reading in readings], _NAMED)
            raise Refused(
                f"{path} holds {len(readings)} environments (overlays or clusters), and only one can be applied. Give "
                f"one of these: {names}"
            )
        (reading,) = readings
        for omission in reading.omissions:
            file = Path(omission.file or "")
            if (
                file.parent == path
                and file.is_file()
                and omission.reason.startswith((str(file), f"Cannot read {file}"))
            ):
                raise Refused(omission.reason)
        if not reading.manifests:
            raise _nothing_in(path, reading)
        whole.add(reading)
    # The sandbox supplies a placeholder for a Secret that is missing.
    encrypted = [one for one in whole.manifests if one.kind == "Secret" and "sops" in one.content]
    whole.manifests = [manifest for manifest in whole.manifests if manifest not in encrypted]
    whole.skipped += [f"{secret.title} (encrypted)" for secret in encrypted]
    return whole


def read_manifests(path: Path) -> list[Json]:
    """Read an experiment's objects, all or none. Their fields are not checked, since a variable may stand for any."""
    # An experiment can run any program, so its files are trusted.
    with Workspace(Repository([Path(path.absolute().anchor)]), ReadOptions()) as workspace:
        reading = _joined(Reader(workspace, follows_installers=False).read(path))
    if not reading.manifests:
        raise _nothing_in(path, reading)
    if reading.omissions:
        raise Refused(reading.omissions[0].reason)
    repeats.number_generated(reading.manifests, Counter())
    return [manifest.content for manifest in repeats.without_repeats(as_written(reading).manifests)]


def _read(
    paths: Sequence[Path], options: ReadOptions, *, looks_below_generators: bool = False
) -> dict[Path, list[Root]]:
    if [*paths, *options.values].count(STDIN) > 1:
        raise Refused("The path -, for standard input, can be given only once.")
    for path in options.values:
        read_values(path)
    repository = Repository([path if path != STDIN else Path() for path in paths], options.exclude)
    with Workspace(repository, options) as workspace, following_links_once():
        reader = Reader(workspace, looks_below_generators=looks_below_generators)
        by_path = {path: reader.read(path) for path in paths}
    for path, some in by_path.items():
        reading = _joined(some)
        is_named = any(root.has_installers for root in some) or any(one.name != one.file for one in reading.omissions)
        if not (reading.manifests or is_named or (path.is_dir() and reading.omissions)):
            raise _nothing_in(path, reading)
    roots = [root for some in by_path.values() for root in some]
    for option, value in [("--values", options.values), ("--set", options.set_values), ("--release", options.release)]:
        if value and not any(root.is_bare_chart for root in roots):
            has_installers = any(root.has_installers for root in roots)
            ending = " A HelmRelease or an Application has its own." if has_installers else ""
            raise NoChartGiven(f"{option} is for a Helm chart, and none was given.{ending}")
    files.check_limits("The input", 0, sum(len(root.reading.manifests) for root in roots))
    return by_path


def _readings(
    groups: environments.Groups, paths: Sequence[Path], generated: Counter[str] | None = None
) -> list[Reading]:
    """Return the environments. What is known of a group with no objects, such as a skipped file, goes to another."""
    readings: list[Reading] = []
    rest = Reading()
    for path in sorted(groups):
        for reading in environments.readings_of(
            path, groups[path], Counter() if generated is None else generated, is_named=path in paths
        ):
            if reading.manifests or reading.omissions:
                readings.append(reading)
            else:
                rest.add(reading)
    if sum(bool(reading.manifests) for reading in readings) == 1:  # a file that cannot be read makes no environment
        for reading in [one for one in readings if not one.manifests and Path(str(one.environment)) in paths]:
            readings.remove(reading)
            rest.add(reading)
    readings = readings or [Reading()]
    readings[0].add(rest)
    if len(readings) == 1:
        readings[0].environment = None
    return readings


def _joined(roots: list[Root]) -> Reading:
    whole = Reading()
    for root in roots:
        whole.add(root.reading)
    return whole


def _nothing_in(path: Path, reading: Reading) -> Refused:
    causes = [*(omission.reason for omission in reading.omissions), *(f"skipped {what}" for what in reading.skipped)]
    return Refused("\n  ".join([f"{files.name_of(path)} holds no Kubernetes object that can be read", *causes]))
