"""Predicts a finding for each workload and each incident that applies to it, with its fix. All of it is pure."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from chaoskube_faults._incidents.predictions import PREDICTIONS
from chaoskube_faults._incidents.shared_rules.changes import Change, changed_objects
from chaoskube_faults._incidents.shared_rules.consequences import affected_by, callers_need_it, with_consequences
from chaoskube_faults._incidents.shared_rules.prediction import Cause
from chaoskube_faults._kube.model import Workload

from . import fixes
from .findings import Finding
from .fleet import Fleet
from .remedies import Remedies, Remedy
from .severity import rating_of


class Predicted(NamedTuple):
    workload: Workload
    finding: Finding
    changes: list[Change]


def incidents_of(workload: Workload) -> list[str]:
    return [name for name, prediction in PREDICTIONS.items() if prediction.applies_to(workload)]


def predict(fleet: Fleet, workloads: Sequence[Workload], incidents: Sequence[str]) -> list[Predicted]:
    remedies = Remedies(fleet.application)
    judged = [(one, name) for one in workloads for name in incidents_of(one) if name in incidents]
    found = remedies.for_findings((one, name) for one, name in judged if remedies.causes_of(one)[name])
    return [
        _predicted(fleet, one, name, remedies.causes_of(one)[name], found.get((one.identity, name), Remedy()))
        for one, name in judged
    ]


def holding(fleet: Fleet, workload: Workload, incident: str) -> Predicted:
    """Return a finding with no cause, also for an incident that does not apply to the workload."""
    return _predicted(fleet, workload, incident, {}, Remedy())


def with_changes(fleet: Fleet, changes: Iterable[Change]) -> Fleet:
    return fleet.with_objects(changed_objects(fleet.application, changes).values())


def _predicted(fleet: Fleet, workload: Workload, name: str, causes: dict[str, Cause], remedy: Remedy) -> Predicted:
    manifest, (changes, advice, *_) = fleet.manifest_of(workload), remedy
    if manifest.release and any(fixes.repeats_a_value(change, manifest.release) for change in changes):
        advice = (
            f"{fixes.described(changes)['summary']} No fix is written, because it would copy a probe that may hold a "
            "secret from your Helm values. Make this change by hand."
        )
        changes = ()
    causes = with_consequences(workload, causes)
    affected = affected_by(workload, causes)
    assumed = [*PREDICTIONS[name].assumptions_for(workload), *callers_need_it(affected)]
    severity, severity_reason = rating_of(workload, causes) if causes else (None, None)
    finding = Finding(
        namespace=workload.ns,
        workload=workload.title,
        incident=name,
        predicted="breaks" if causes else "holds",
        proved=None,
        reason=" ".join(cause.reason for cause in causes.values()) or PREDICTIONS[name].why_it_holds(workload),
        environment=fleet.environment,
        causes=list(causes),
        reasons=[cause.reason for cause in causes.values()],
        assumes=list(dict.fromkeys([*assumed, *map(str, manifest.assumes), *fleet.assumes])),
        rests_on_program=PREDICTIONS[name].rests_on_the_program(workload, causes),
        affects=_named(affected, workload),
        needs=_named((one for service in workload.needs for one in workload.behind(service)), workload),
        severity=severity,
        severity_reason=severity_reason,
        fix=fixes.described(changes) if changes else None,
        advice=advice,
        accepted=None,
        file=manifest.file if fleet.is_from_files else None,
        line=manifest.line,
        evidence=None,
    )
    return Predicted(workload, finding, list(changes))


def _named(others: Iterable[Workload], workload: Workload) -> list[str]:
    """Name other workloads, with their namespace if it is not this one's."""
    return sorted({other.title if other.ns == workload.ns else other.key for other in others if other is not workload})
