"""Audits each environment apart, and gathers the findings in one result. Only `write_remedies` writes anything."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from chaoskube_faults._incidents.audited import AUDITED_NAMES, ZONE_OUTAGE
from chaoskube_faults._inputs.phrases import listed
from chaoskube_faults._sources import ReadOptions, read_environments

from . import acceptance, doubted_entries, shards, stated_facts
from .baseline import Baseline, read_baseline
from .config import Config
from .environments import folder_for
from .findings import Audit, breaks, not_judged_in, version_for
from .fleet import SKIPPED, Fleet
from .predicting import Predicted, predict

_WHOLE = shards.Shard(1, 1)
_NAMED = 5


class Judged(NamedTuple):
    fleet: Fleet
    predicted: list[Predicted]


class Audited(NamedTuple):
    result: Audit  # it holds the same findings as `environments`, so a proof shows in both
    environments: list[Judged]
    incidents: list[str]
    baseline: Baseline

    @property
    def predicted(self) -> list[Predicted]:
        return [found for environment in self.environments for found in environment.predicted]


def audit_paths(config: Config, options: ReadOptions, baseline: Baseline, shard: shards.Shard = _WHOLE) -> Audited:
    """Read the paths of `config`, and predict for each environment in them."""
    fleets = [Fleet.of(reading, options.kubernetes) for reading in read_environments(config.paths, options)]
    return audit_fleets(fleets, config, baseline, shard)


def audit_fleets(fleets: Iterable[Fleet], config: Config, baseline: Baseline, shard: shards.Shard = _WHOLE) -> Audited:
    entries = stated_facts.read_entries(config.workloads, "workloads")
    fleets = with_facts(fleets, config)
    baseline = baseline_for(fleets, config, baseline)
    incidents = incidents_in(config, fleets)
    whole = [Judged(fleet, predict(fleet, fleet.workloads, incidents)) for fleet in fleets]
    everything = [found for _, predicted in whole for found in predicted]
    own = shard.workloads_among(everything)
    judged = [Judged(fleet, shards.findings_on(own, predicted)) for fleet, predicted in whole]
    selected = [found for _, predicted in judged for found in predicted]
    acceptance.accept(selected, baseline)
    findings, not_judged = [found.finding for found in selected], acceptance.not_judged(fleets, baseline)
    result = Audit(
        version=version_for([*findings, *not_judged]),
        findings=findings,
        not_judged=not_judged,
        fail_on=config.fail_on,
        interrupted=False,
        notes=[*stated_facts.notes_on(fleets, entries), *_notes_of(fleets)],
        shard=(shard.part, shard.parts),
    )
    if shard.parts > 1:
        result["shard_of"] = shards.checksum_of(everything)
    return Audited(result, judged, incidents, baseline)


def with_facts(fleets: Iterable[Fleet], config: Config) -> list[Fleet]:
    """Return the fleets in order, with the facts of the config file, and with zones if it asks for their loss."""
    if config.incidents:
        fleets = (replace(fleet, with_zones=ZONE_OUTAGE in config.incidents) for fleet in fleets)
    entries = stated_facts.read_entries(config.workloads, "workloads")
    return sorted((stated_facts.with_facts(one, entries) for one in fleets), key=lambda one: one.environment or "")


def incidents_in(config: Config, fleets: Sequence[Fleet]) -> list[str]:
    usual = [name for name in AUDITED_NAMES if name != ZONE_OUTAGE or any(fleet.with_zones for fleet in fleets)]
    return [name for name in AUDITED_NAMES if name in (config.incidents or usual)]


def baseline_for(fleets: Sequence[Fleet], config: Config, baseline: Baseline) -> Baseline:
    is_lone = len(config.paths) == 1 and all(fleet.is_from_files and not fleet.environment for fleet in fleets)
    return baseline.for_lone_environment(config.paths[0]) if is_lone else baseline


def update_baseline(audited: Audited, config: Config) -> tuple[Audited, list[str]]:
    """Bring the file up to date, and return the audit as it stands with that, and a line on each change."""
    from . import baseline_writing  # few audits need it

    result, path = audited.result, config.baseline
    assert path
    kept = [doubt.entry for doubt in _doubts_on_baseline(audited) if doubt.keeps_it]
    lines = baseline_writing.update(path, audited.baseline, result, audited.incidents, kept)
    fleets = [environment.fleet for environment in audited.environments]
    baseline = baseline_for(fleets, config, read_baseline(path))
    acceptance.accept(audited.predicted, baseline)
    result["not_judged"] = acceptance.not_judged(fleets, baseline)
    return audited._replace(baseline=baseline), lines


def notes_on_baseline(audited: Audited) -> list[str]:
    """Only an audit of everything can tell that an entry matches nothing."""
    result, baseline = audited.result, audited.baseline
    findings = result["findings"]
    is_whole = result["shard"][1] == 1 and not result["interrupted"] and "base" not in result
    idle = acceptance.unmatched(baseline, findings, not_judged_in(result), audited.incidents) if is_whole else []
    doubts = _doubts_on_baseline(audited) if is_whole else []
    doubted = {id(doubt.entry) for doubt in doubts}
    over = [entry for entry in idle if id(entry) not in doubted]
    return [*doubted_entries.notes_on(doubts), *acceptance.notes_on(baseline, findings, over)]


def _doubts_on_baseline(audited: Audited) -> list[doubted_entries.Doubt]:
    fleets = [environment.fleet for environment in audited.environments]
    return doubted_entries.doubts_on(audited.baseline, audited.result, fleets, audited.incidents)


def folders_of(audited: Audited, base: Path) -> list[Path]:
    """Return the folder under `base` of each environment that has a finding. A lone environment's is `base`."""
    return [folder_for(base, fleet.environment) for fleet, predicted in audited.environments if predicted]


def write_remedies(audited: Audited, fix_dir: Path | None, experiment_dir: Path | None) -> list[str]:
    """Write each environment's fixes and experiments, and return what the user should know about them."""
    if not (fix_dir or experiment_dir):
        return []
    from . import fix_folder  # few audits need it

    notes = []
    for fleet, predicted in audited.environments:
        broken = [found for found in predicted if breaks(found.finding)]
        if fix_dir and (predicted or len(audited.environments) == 1):
            changes = [change for found in broken for change in found.changes]
            notes += fix_folder.add(folder_for(fix_dir, fleet.environment), changes, fleet.manifests)
        if experiment_dir and predicted:
            from . import experiments  # it loads every fault

            notes += experiments.add(folder_for(experiment_dir, fleet.environment), broken)
    return list(dict.fromkeys(notes))


def how_to_apply(audited: Audited, fix_dir: Path) -> str | None:
    """Say how to use the fixes on plain manifests, whose owner may never have used kustomize."""
    for fleet, predicted in audited.environments:
        fixed = (fleet.manifest_of(found.workload) for found in predicted if found.changes and breaks(found.finding))
        if fleet.is_from_files and any(not (manifest.release or manifest.overlay) for manifest in fixed):
            folder = folder_for(fix_dir, fleet.environment)
            return (
                f"{folder} is a kustomize component. To apply it to plain manifests, write a kustomization.yaml in "
                "their folder or above it. List the manifest files under `resources`, and the relative path to "
                f"{folder} under `components`. Then run `kubectl apply -k` on the folder of that file. Or copy each "
                "change into your manifests by hand."
            )
    return None


def _notes_of(fleets: Sequence[Fleet]) -> list[str]:
    """Give each note once, with the environments that it is about, unless it is about all."""
    environments: dict[str, list[str]] = {}
    for fleet in fleets:
        for note in dict.fromkeys(fleet.notes):
            environments.setdefault(note, []).extend(filter(None, [fleet.environment]))
    named = sum(1 for fleet in fleets if fleet.environment)
    return [
        f"In {listed(names, _NAMED)}: {note}" if 0 < len(names) < named and not note.startswith(SKIPPED) else note
        for note, names in environments.items()
    ]
