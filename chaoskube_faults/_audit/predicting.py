"""Predicts a finding for each workload and each incident that applies to it, with its fix. All of it is pure."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from chaoskube_faults._incidents.predictions import PREDICTIONS
from chaoskube_faults._incidents.shared_rules.changes import Change, changed_objects
from chaoskube_faults._incidents.shared_rules.prediction import Cause
from chaoskube_faults._kube.model import Application, Workload

from . import fixes
from .findings import Finding
from .fleet import Fleet

_ROUNDS = 8
_NO_REMEDY = "No change to its manifests mends this without breaking something else."


class Predicted(NamedTuple):
    workload: Workload
    finding: Finding
    changes: list[Change]


def incidents_of(workload: Workload) -> list[str]:
    return [name for name, prediction in PREDICTIONS.items() if prediction.applies_to(workload)]


def predict(fleet: Fleet, workloads: Sequence[Workload], incidents: Sequence[str]) -> list[Predicted]:
    return [found for workload in workloads for found in _predict(fleet, workload, incidents)]


def with_changes(fleet: Fleet, changes: Iterable[Change]) -> Fleet:
    return fleet.with_objects(changed_objects(fleet.application, changes).values())


def _predict(fleet: Fleet, workload: Workload, incidents: Sequence[str]) -> Iterator[Predicted]:
    every = {name: prediction.causes_for(workload) for name, prediction in PREDICTIONS.items()}
    holding, manifest = [name for name, causes in every.items() if not causes], fleet.manifest_of(workload)
    for name in (name for name in incidents_of(workload) if name in incidents):
        causes = every[name]
        changes, advice = _remedy(fleet.application, workload, [name, *holding]) if causes else ([], None)
        finding = Finding(
            namespace=workload.ns,
            workload=workload.title,
            incident=name,
            predicted="breaks" if causes else "holds",
            proved=None,
            reason=" ".join(cause.reason for cause in causes.values()) or PREDICTIONS[name].why_it_holds(workload),
            causes=list(causes),
            assumes=PREDICTIONS[name].assumptions_for(workload),
            fix=fixes.described(changes) if changes else None,
            advice=advice,
            accepted=None,
            file=manifest.file if fleet.is_from_files else None,
            line=manifest.line,
            evidence=None,
        )
        yield Predicted(workload, finding, changes)


def _remedy(application: Application, workload: Workload, incidents: list[str]) -> tuple[list[Change], str | None]:
    """Return the changes after which all these incidents hold, or else what would help."""
    changes: dict[object, Change] = {}
    for _ in range(_ROUNDS):
        if not (causes := _first_causes(workload, incidents)):
            return list(changes.values()), None
        if hopeless := [cause.advice or _NO_REMEDY for cause in causes if not cause.changes]:
            begun = (f"{change.summary} That alone is not enough." for change in list(changes.values())[:1])
            return [], " ".join([*begun, *dict.fromkeys(hopeless)])
        changes |= {(change.target, change.topic): change for cause in causes for change in cause.changes}
        fixed = application.with_objects(changed_objects(application, changes.values()).values())
        workload = fixed.workload(workload.identity) or workload
    return [], _NO_REMEDY


def _first_causes(workload: Workload, incidents: list[str]) -> list[Cause]:
    return next((list(found.values()) for name in incidents if (found := PREDICTIONS[name].causes_for(workload))), [])
