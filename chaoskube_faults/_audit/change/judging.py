"""Reads both commits until all that the change can reach is rendered, and makes an audit of the difference."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from chaoskube_faults._audit import acceptance, auditing, shards, stated_facts
from chaoskube_faults._audit.auditing import Audited, Judged
from chaoskube_faults._audit.findings import Audit, Base, Brief, NotJudged, breaks, name_of, version_for
from chaoskube_faults._audit.fleet import Fleet
from chaoskube_faults._inputs.phrases import listed
from chaoskube_faults._sources import Manifest, Reading, read_environments
from chaoskube_faults._sources.history import Past
from chaoskube_faults._sources.selection import Selection, digest_in

from . import comparing, lost_services, matching, widening
from .comparing import Reached, Side
from .earlier import Earlier, Input
from .matching import Pair

_NAMED = 5


class _Difference(NamedTuple):
    reached: list[Reached]
    not_judged: list[NotJudged]
    notes: list[str]
    after: Side


def audit_change(
    ref: str, now: Input, earlier: Earlier, shard: shards.Shard, *, reads_everything: bool
) -> tuple[Audited, list[Reached]]:
    """Return an audit of the workloads that the change reaches, without the findings that broke in the same way."""
    past, selection = earlier.past, None
    if not (reads_everything or earlier.has_other_settings):
        selection = Selection({*past.changed, *map(past.copy_of, past.changed)})
    while not (difference := _difference(now, earlier, selection)):
        pass  # each round adds to the selection
    everything = difference.reached
    first, last = (len(everything) * part // shard.parts for part in (shard.part - 1, shard.part))
    reached = everything[first:last]
    result = Audit(
        version=1,
        findings=[],
        not_judged=difference.not_judged,
        fail_on=now.config.fail_on,
        base=Base(ref=ref, commit=past.commit, mended=[], unchanged=[]),
        interrupted=False,
        notes=list(dict.fromkeys([*earlier.notes, *difference.notes])),
        shard=(shard.part, shard.parts),
    )
    if shard.parts > 1:
        result["shard_of"] = shards.checksum_of([one for found in everything for one in found.predicted])
    audited = Audited(result, [], difference.after.incidents, difference.after.given.baseline)
    gather(reached, audited)
    return audited, reached


def gather(reached: Sequence[Reached], audited: Audited) -> None:
    """Fill the audit with the findings that count, which the replay of an upgrade may add to."""
    result, judged = audited.result, {id(one.fleet): Judged(one.fleet, []) for one in reached}
    result["base"]["unchanged"] = []
    for one in reached:
        for found in one.predicted:
            finding = found.finding
            if finding["change"] or finding["proved"] or not breaks(finding):
                judged[id(one.fleet)].predicted.append(found)
            else:
                result["base"]["unchanged"].append(_brief(one, finding["incident"], finding["causes"]))
    audited.environments[:] = judged.values()
    acceptance.accept(audited.predicted, audited.baseline)
    result["base"]["mended"] = [_brief(one, *pair) for one in reached for pair in comparing.mended_in(one).items()]
    result["findings"] = [found.finding for found in audited.predicted]
    result["version"] = version_for([*result["findings"], *result["not_judged"]])


def _difference(now: Input, earlier: Earlier, selection: Selection | None) -> _Difference | None:
    """Return None if it turns out that more must be rendered."""
    news = read_environments(now.config.paths, replace(now.options, selection=selection))
    olds = earlier.read(selection)
    pairs = matching.paired_objects(olds, news)
    if selection and widening.want_what_differs(selection, pairs, [*olds, *news]):
        return None
    before, after = _side(olds, earlier.given), _side(news, now)
    lasting = matching.lasting_in(olds, news)
    not_judged, at_the_base = comparing.newly_not_judged(
        pairs, before, after, lasting, lambda name: _earlier_name(name, earlier.past)
    )
    touched = {one.environment for pair in pairs if matching.is_touched(pair) for one in pair if one}
    if not earlier.has_other_settings:
        before, after = comparing.only_in(before, touched), comparing.only_in(after, touched)
    placeholders = [item for one in news if one.environment in touched for item in one.manifests if digest_in(item)]
    if selection and placeholders:
        widening.want_what_it_meets(selection, pairs, [before.fleets, after.fleets])
        if widening.is_any_wanted(selection, placeholders):
            return None
    reached = list(comparing.reached_by(pairs, before, after))
    if selection:
        selection.namespaces.update(found.workload.ns for found in reached)
        if widening.is_any_wanted(selection, placeholders):
            return None
    emptied = lost_services.emptied_services(pairs, before.fleets, after.fleets, not_judged)
    not_judged += acceptance.entries_for(list(emptied), after.given.baseline)
    notes = [*_notes_on(pairs, at_the_base, earlier.past), *_new_notes(before, after, selection)]
    return _Difference(reached, not_judged, notes, after)


def _side(readings: Sequence[Reading], given: Input) -> Side:
    fleets = [
        Fleet.of(
            replace(one, manifests=[item for item in one.manifests if not digest_in(item)]), given.options.kubernetes
        )
        for one in readings
    ]
    fleets = auditing.with_facts(fleets, given.config)
    given = replace(given, baseline=auditing.baseline_for(fleets, given.config, given.baseline))
    return Side(fleets, given, auditing.incidents_in(given.config, fleets))


def _earlier_name(name: str, past: Past) -> str:
    """Return one name for a path in both commits."""
    path = past.in_tree(Path(past.as_named_now(name)))
    return str(past.earlier_path(path)) if path else name


def _notes_on(pairs: Sequence[Pair[Manifest]], at_the_base: Sequence[NotJudged], past: Past) -> Iterator[str]:
    if at_the_base and any(pair.after and not pair.before and pair.after.item.pod for pair in pairs):
        names = past.as_named_now(listed(list(map(name_of, at_the_base)), _NAMED))
        yield f"At the --base commit, {names} could not be judged, so any workload from there counts as new."
    unlike = filter(None, (pair.after for pair in pairs if matching.is_another_version(pair)))
    if titles := [one.item.title for one in unlike if one.item.pod]:
        yield (
            f"The findings of {listed(titles, _NAMED)} count as new, since the chart version that the --base commit "
            "asks for "
            "is not on disk. Add it under --charts, or add --fetch."
        )


def _new_notes(before: Side, after: Side, selection: Selection | None) -> list[str]:
    """Return the notes that the base lacks. Those that count or miss workloads need all to be rendered."""

    def notes_of(side: Side) -> list[str]:
        entries = [] if selection else stated_facts.read_entries(side.given.config.workloads, "workloads")
        own = (note for fleet in side.fleets for note in fleet.notes if note not in fleet.counting_notes)
        return [*stated_facts.notes_on(side.fleets, entries), *own]

    known = set(notes_of(before))
    return [note for note in notes_of(after) if note not in known]


def _brief(reached: Reached, incident: str, causes: list[str]) -> Brief:
    return Brief(
        environment=reached.fleet.environment,
        namespace=reached.workload.ns,
        workload=reached.workload.title,
        incident=incident,
        causes=causes,
    )
