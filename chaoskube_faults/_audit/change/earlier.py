"""The audit's input as it was at the base: its config file, its paths and options, and its baseline."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from chaoskube_faults._audit.baseline import Baseline, read_baseline
from chaoskube_faults._audit.config import Config, read_config
from chaoskube_faults._inputs import Refused
from chaoskube_faults._sources import STDIN, Reading, ReadOptions, read_environments
from chaoskube_faults._sources.history import Past
from chaoskube_faults._sources.reader import NoChartGiven
from chaoskube_faults._sources.selection import Selection


@dataclass(frozen=True)
class Input:
    config: Config
    options: ReadOptions
    baseline: Baseline


@dataclass
class Earlier:
    past: Past
    given: Input
    has_other_settings: bool  # which can alter any finding
    notes: list[str] = field(default_factory=list)

    def read(self, selection: Selection | None) -> list[Reading]:
        """Return its environments under the names that they would have now. What cannot be read is left out."""
        paths, options = self.given.config.paths, replace(self.given.options, selection=selection)
        with self.past.entered():
            readings = self._read(paths, options)
        for reading in readings:
            reading.environment = reading.environment and self.past.as_named_now(reading.environment)
        return readings

    def _read(self, paths: Sequence[Path], options: ReadOptions) -> list[Reading]:
        try:
            return read_environments(paths, options) if paths else []
        except Refused as error:
            if len(paths) > 1 and len(readable := [one for one in paths if _can_read(one, options)]) < len(paths):
                lost, readings = [one for one in paths if one not in readable], self._read(readable, options)
            else:
                lost, readings = list(paths), []
            note = (
                f"Every finding in {', '.join(map(str, lost))} counts as new, since that path cannot be read at "
                f"the --base commit: {error}"
            )
            self.notes.append(self.past.as_named_now(note))
            return readings


def _can_read(path: Path, options: ReadOptions) -> bool:
    try:
        read_environments([path], options)
    except Refused as error:
        return isinstance(error, NoChartGiven)  # another path may be that chart
    return True


def earlier_input(
    past: Past, now: Input, file: Path | None, settle: Callable[[Config], tuple[Config, ReadOptions]]
) -> Earlier:
    """`settle` lays the command line over a config file. A base without that file is read with the present one."""
    config, options, notes = now.config, now.options, []
    if file and (old_file := next(_then(past, [file]), None)):
        try:
            with past.entered():
                old_config = read_config(old_file)
            config, options = settle(old_config)
        except Refused as error:
            notes.append(
                f"The --base commit is read with the present {file}, since its own version of that file is not valid: "
                f"{error}"
            )
    if set(config.workloads) - set(now.config.workloads) or config.exclude != now.config.exclude:
        notes.append(
            f"This change also edits `exclude` or `workloads` in {file}, which can hide a finding. Review that edit."
        )
    baseline = Baseline()
    if config.baseline and (old_baseline := next(_then(past, [config.baseline], shares=True), None)):
        try:
            with past.entered():
                baseline = read_baseline(old_baseline)
        except Refused as error:
            notes.append(
                f"No finding counts as accepted at the --base commit, since its baseline file is not valid: {error}"
            )
    given = _in_the_past(past, Input(config, options, baseline))
    has_other_settings = _settings_of(past, given) != _settings_of(past, _in_the_past(past, now))
    return Earlier(past, given, has_other_settings, list(map(past.as_named_now, notes)))


def _in_the_past(past: Past, given: Input) -> Input:
    options = replace(
        given.options,
        values=tuple(_then(past, given.options.values, shares=True)),
        charts=tuple(next(_then(past, [folder]), folder.absolute()) for folder in given.options.charts),
    )
    config = replace(given.config, paths=tuple(_then(past, given.config.paths)))
    return Input(config, options, given.baseline)


def _settings_of(past: Past, given: Input) -> object:
    options, config = given.options, given.config
    return (
        replace(options, values=(), charts=()),
        [past.as_named_now(str(path)) for path in (*options.values, *options.charts)],
        (config.workloads, config.incidents, config.fail_on),
        given.baseline,
    )


def _then(past: Past, paths: Sequence[Path], *, shares: bool = False) -> Iterator[Path]:
    """Yield each path that the base had, for use in `Past.entered`. `shares` adds those that git does not keep."""
    for path in paths:
        if path == STDIN or path.is_relative_to(past.folder):
            yield path
        elif (inner := past.in_tree(path)) and (copy := past.copy_of(earlier := past.earlier_path(inner))).exists():
            is_plain = not path.is_absolute() and inner == Path(os.path.normpath(path.absolute()))
            yield Path(os.path.relpath(earlier)) if is_plain else copy
        elif shares and (not inner or past.is_ignored(inner)):
            yield path.absolute()
