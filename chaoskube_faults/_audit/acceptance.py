"""Tells what a team has accepted, with a reason: by an annotation on the object, or by an entry of its baseline."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from pathlib import PurePath

from chaoskube_faults._incidents.audited import AUDITED_NAMES
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.phrases import listed
from chaoskube_faults._inputs.printing import without_controls
from chaoskube_faults._kube.model.spelling import Spelling
from chaoskube_faults._sources import Omission

from .baseline import Accepted, AcceptedOmission, Baseline, Entry, as_path, check_incident
from .findings import NOT_JUDGED, Finding, NotJudged, breaks, environment_of, full_name_of
from .fleet import Fleet
from .predicting import Predicted

ANNOTATION = "accept.chaoskube-faults/"
_NAMED = 20


class Entries:
    """Finds a baseline's entries by what they are about, whatever their causes and their end date."""

    def __init__(self, baseline: Baseline) -> None:
        self._on_findings: dict[tuple[object, ...], list[Accepted]] = {}
        self._on_omissions: dict[tuple[object, ...], list[AcceptedOmission]] = {}
        for entry in baseline.accepted:
            key = as_path(entry.environment), entry.namespace, Spelling.parse(entry.workload).name, entry.incident
            self._on_findings.setdefault(key, []).append(entry)
        for other in baseline.not_judged:
            name = _omission_key(other.namespace, other.name)
            self._on_omissions.setdefault((as_path(other.environment), name), []).append(other)

    def on_finding(self, finding: Finding) -> list[Accepted]:
        key = finding["namespace"], finding["workload"].partition("/")[2], finding["incident"]
        found = (
            entry for place in _places(environment_of(finding)) for entry in self._on_findings.get((place, *key), ())
        )
        return [entry for entry in found if Spelling.parse(entry.workload).fits(finding["workload"])]

    def on_omission(self, environment: str | None, namespace: str | None, name: str) -> list[AcceptedOmission]:
        names = _omission_key(namespace, name), _omission_key(None, f"{namespace}/{name}")  # as the terminal shows it
        return [entry for key in product(_places(environment), names) for entry in self._on_omissions.get(key, ())]


def accept(predicted: Iterable[Predicted], baseline: Baseline) -> None:
    """Give each finding the reason for which it is accepted, if there is one. A proof may change that."""
    entries = Entries(baseline)
    for found in predicted:
        in_force = [entry for entry in entries.on_finding(found.finding) if not entry.has_ended]
        annotated = _reasons_in(found.workload.annotations, found.workload.title).get(found.finding["incident"])
        found.finding["accepted"] = annotated or _reason_among(in_force, found.finding)
        if found.finding["accepted"]:
            found.finding.pop("known_causes", None)
        elif in_force:
            mark_as_known(found.finding, [cause for entry in in_force for cause in entry.causes or ()])


def mark_as_known(finding: Finding, causes: Sequence[str]) -> None:
    """Note which of its causes are not new, if it has both sorts."""
    known = [cause for cause in finding["causes"] if cause in causes]
    if 0 < len(known) < len(finding["causes"]):
        finding["known_causes"] = known


def _reason_among(entries: Sequence[Accepted], finding: Finding) -> str | None:
    """Several entries may each accept some of its causes."""
    if causes_left_by(entries, finding):
        return None
    deciding = [
        next(entry for entry in entries if not entry.causes or cause in entry.causes) for cause in finding["causes"]
    ]
    return " ".join(dict.fromkeys(entry.reason for entry in deciding or entries[:1])) or None


def causes_left_by(entries: Sequence[Accepted], finding: Finding) -> list[str]:
    """Return the finding's causes that none of the entries names."""
    return [cause for cause in finding["causes"] if all(one.causes and cause not in one.causes for one in entries)]


def not_judged(fleets: Sequence[Fleet], baseline: Baseline) -> list[NotJudged]:
    return entries_for(((fleet.environment, omission) for fleet in fleets for omission in fleet.omissions), baseline)


def entries_for(omissions: Iterable[tuple[str | None, Omission]], baseline: Baseline) -> list[NotJudged]:
    """Return an entry for each environment's omission, with the reason for which it is accepted, if there is one."""
    entries = Entries(baseline)

    def reason_for(omission: Omission, environment: str | None) -> str | None:
        found = entries.on_omission(environment, omission.namespace, omission.name)
        in_file = (entry.reason for entry in found if not entry.has_ended)
        return _reasons_in(omission.annotations, omission.name).get(NOT_JUDGED) or next(in_file, None)

    return [
        NotJudged(
            name=omission.name,
            namespace=omission.namespace,
            environment=environment,
            file=omission.file,
            line=omission.line,
            reason=omission.reason,
            accepted=reason_for(omission, environment),
        )
        for environment, omission in omissions
    ]


def unmatched(
    baseline: Baseline, findings: Sequence[Finding], omitted: Sequence[NotJudged], incidents: Sequence[str]
) -> list[Entry]:
    """Return the entries that have nothing to accept. Those on an incident that was not audited are left out."""
    entries = Entries(baseline)
    matched = {
        id(entry)
        for finding in findings
        for entry in entries.on_finding(finding)
        if finding["proved"] == "inconclusive"
        or (breaks(finding) and not set(entry.causes or finding["causes"]).isdisjoint(finding["causes"]))
    }
    for one in omitted:
        matched.update(map(id, entries.on_omission(environment_of(one), one["namespace"], one["name"])))
    audited = [entry for entry in baseline.accepted if entry.incident in incidents]
    return [entry for entry in [*audited, *baseline.not_judged] if id(entry) not in matched]


def notes_on(baseline: Baseline, findings: Sequence[Finding], idle: Sequence[Entry]) -> Iterator[str]:
    """Say which entries no longer do what they were written for. `idle` are those that match nothing."""
    entries = Entries(baseline)
    outgrown = [
        f"{full_name_of(finding)} under {finding['incident']} ({', '.join(left)})"
        for finding in findings
        if breaks(finding) and not finding["accepted"]
        if (own := entries.on_finding(finding)) and (left := causes_left_by(own, finding))
    ]
    if outgrown:
        yield (
            "These findings are in the baseline, but are not accepted, because they now have a cause that their "
            f"entry does not list: {listed(outgrown, _NAMED)}. Fix that cause, or add it with --update-baseline."
        )
    if ended := [f"{entry} on {entry.until}" for entry in baseline.entries if entry.has_ended]:
        yield (
            f"These entries of the baseline have expired, so their findings count again: {listed(ended, _NAMED)}. Fix "
            "them, or move their `until` date."
        )
    if idle:
        yield (
            f"These entries of the baseline match nothing in this audit: {listed(list(map(str, idle)), len(idle))}. "
            "Remove them, or use --update-baseline."
        )


def _places(environment: str | None) -> list[PurePath | None]:
    return list(dict.fromkeys([as_path(environment), None]))


def _omission_key(namespace: str | None, name: str) -> tuple[str, PurePath]:
    """A path may be written with `./` or a final slash, and a kind with capitals, as in its manifest."""
    return namespace or "default", PurePath(without_controls(name).strip().lower())


def _reasons_in(annotations: Mapping[str, object], owner: str) -> dict[str, str]:
    reasons = {}
    for key, text in annotations.items():
        if str(key).startswith(ANNOTATION):
            where = f"The annotation {key} of {owner}"
            check_incident(incident := key.removeprefix(ANNOTATION), [*AUDITED_NAMES, NOT_JUDGED], where)
            if not isinstance(text, str) or not text.strip():
                raise Refused(f"{where} needs a reason as its value.")
            reasons[incident] = text.strip()
    return reasons
