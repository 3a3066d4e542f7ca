"""A finding for each workload and each incident that applies to it. All of it is pure."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from chaoskube_faults._families import AUDITED
from chaoskube_faults._incidents.changes import Change, Prediction, with_changes
from chaoskube_faults._incidents.subject import Subject

from . import fixes
from .findings import Finding
from .fleet import Fleet

_ROUNDS = 8
_NO_REMEDY = "No change to its manifests mends this without breaking something else."


class Predicted(NamedTuple):
    subject: Subject
    finding: Finding
    changes: list[Change]


def predictions_for(subject: Subject) -> dict[str, Prediction]:
    every = {name: incident.predict(subject) for name, incident in AUDITED.items() if incident.predict}
    return {name: prediction for name, prediction in every.items() if prediction}


def predict(fleet: Fleet, subjects: Sequence[Subject], incidents: Sequence[str]) -> list[Predicted]:
    found: list[Predicted] = []
    for subject in subjects:
        with fleet.blaming(subject):
            found += _predict(fleet, subject, incidents)
    return found


def _predict(fleet: Fleet, subject: Subject, incidents: Sequence[str]) -> Iterator[Predicted]:
    predictions, manifest = predictions_for(subject), fleet.manifest_of(subject.written)
    holding = [name for name in AUDITED if name not in predictions or not predictions[name].breaks]
    for name in (name for name in incidents if name in predictions):
        prediction = predictions[name]
        changes, advice = _remedy(subject, name, holding) if prediction.breaks else ([], None)
        finding = Finding(
            namespace=subject.ns,
            workload=subject.title,
            incident=name,
            predicted="breaks" if prediction.breaks else "holds",
            proved=None,
            reason=prediction.reason,
            fix=fixes.described(changes) if changes else None,
            advice=advice,
            accepted=None,
            file=manifest.file if fleet.is_from_files else None,
            line=manifest.line,
            evidence=None,
        )
        yield Predicted(subject, finding, changes)


def _remedy(subject: Subject, incident: str, holding: list[str]) -> tuple[list[Change], str | None]:
    """Changes after which the incident holds, and so do all that held before. Or else what would help."""
    changes: dict[object, Change] = {}
    for _ in range(_ROUNDS):
        fixed = with_changes(subject, list(changes.values()))
        outlook = (found.predict(fixed) for found in map(AUDITED.__getitem__, [incident, *holding]) if found.predict)
        if not (broken := next((found for found in outlook if found and found.breaks), None)):
            return list(changes.values()), None
        if not broken.changes:
            begun = (f"{change.summary} That alone is not enough." for change in list(changes.values())[:1])
            return [], " ".join([*begun, broken.advice or _NO_REMEDY])
        changes |= {(change.target, change.topic): change for change in broken.changes}
    return [], _NO_REMEDY
