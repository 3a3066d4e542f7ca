"""Tells which entries of a baseline may only seem to be over: a file was not read, or a Service selects nothing."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from chaoskube_faults._inputs.phrases import listed
from chaoskube_faults._kube.model import Service
from chaoskube_faults._kube.model.routes import is_only_watched
from chaoskube_faults._kube.model.spelling import Spelling

from . import acceptance
from .baseline import Accepted, AcceptedOmission, Baseline, Entry, as_path
from .findings import Audit, Finding, breaks, environment_of, name_of, not_judged_in
from .fleet import Fleet

_NAMED = 5


class Doubt(NamedTuple):
    entry: Entry
    why: str | None  # None if there is nothing to tell
    keeps_it: bool = True  # from --update-baseline


def doubts_on(baseline: Baseline, audit: Audit, fleets: Sequence[Fleet], incidents: Sequence[str]) -> list[Doubt]:
    entries, about = acceptance.Entries(baseline), dict[int, list[Finding]]()
    for finding in audit["findings"]:
        for entry in entries.on_finding(finding):
            about.setdefault(id(entry), []).append(finding)
    idle = set(map(id, acceptance.unmatched(baseline, audit["findings"], not_judged_in(audit), incidents)))
    over = [one for one in baseline.entries if id(one) in idle or _has_lost_a_cause(one, about.get(id(one), []))]
    empty = [(fleet, one) for fleet in (fleets if over else ()) for one in _selecting_nothing(fleet)]
    doubts = (
        _for_unread_files(entry, audit, is_seen=id(entry) in about) or _for_services(entry, entries, empty)
        for entry in over
    )
    return list(filter(None, doubts))


def notes_on(doubts: Sequence[Doubt]) -> Iterator[str]:
    for why in dict.fromkeys(doubt.why for doubt in doubts if doubt.why):
        names = listed([str(doubt.entry) for doubt in doubts if doubt.why == why], _NAMED)
        yield f"Some of what the baseline accepts is no longer found: {names}. {why}"


def _has_lost_a_cause(entry: Entry, findings: Sequence[Finding]) -> bool:
    present = {cause for finding in findings if breaks(finding) for cause in finding["causes"]}
    return isinstance(entry, Accepted) and bool(findings) and not present.issuperset(entry.causes or ())


def _selecting_nothing(fleet: Fleet) -> list[Service]:
    services = (one for one in fleet.application.every(Service) if one.selector is not None)
    return [one for one in services if not fleet.application.selected_by(one.ns, one.selector)]


def _holds_in(entry: Entry, environment: str | None) -> bool:
    return not entry.environment or not environment or as_path(entry.environment) == as_path(environment)


def _for_unread_files(entry: Entry, audit: Audit, *, is_seen: bool) -> Doubt | None:
    """An accepted file may stay unread for good, so it casts doubt only on a workload that is nowhere else."""
    is_missing = isinstance(entry, Accepted) and not is_seen

    def may_hide_it(*, is_file: bool, is_accepted: bool) -> bool:
        return is_file and is_missing if is_accepted else is_file or is_missing

    unread = [
        name_of(one)
        for one in not_judged_in(audit)
        if _holds_in(entry, environment_of(one))
        if may_hide_it(is_file=not one["namespace"], is_accepted=bool(one["accepted"]))
    ]
    if not unread:
        return None
    names = listed(list(dict.fromkeys(unread)), _NAMED)
    return Doubt(entry, f"That may be only because {names} could not be judged, so keep these entries for now.")


def _for_services(entry: Entry, entries: acceptance.Entries, empty: Sequence[tuple[Fleet, Service]]) -> Doubt | None:
    if isinstance(entry, AcceptedOmission):  # an audit with --base needs it
        accepted = (
            found for fleet, one in empty for found in entries.on_omission(fleet.environment, one.ns, one.title)
        )
        return Doubt(entry, None) if any(found is entry for found in accepted) else None
    assert isinstance(entry, Accepted)
    near = [(fleet, one) for fleet, one in empty if one.ns == entry.namespace and _holds_in(entry, fleet.environment)]
    if not near:
        return None
    titles, spelling = list(dict.fromkeys(one.title for _, one in near)), Spelling.parse(entry.workload)
    own = (
        one for fleet, _ in near for one in fleet.workloads if one.ns == entry.namespace and spelling.fits(one.title)
    )
    verb = "selects" if len(titles) == 1 else "select"
    return Doubt(
        entry,
        f"That may not be a fix: {listed(titles, _NAMED)} in {entry.namespace} {verb} no workload, and a workload that "
        "gets no requests has fewer findings. Check spec.selector against the pods' labels before you change the "
        "baseline.",
        keeps_it=any(all(is_only_watched(service, one.pod) for service in one.services) for one in own),
    )
