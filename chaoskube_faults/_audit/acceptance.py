"""Findings that a team has accepted, with a reason: by an annotation on the workload, or in a baseline file."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Literal

import yaml
from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError

from chaoskube_faults._families import AUDITED
from chaoskube_faults._inputs import Refused, suggestion
from chaoskube_faults._inputs.documents import read_mapping
from chaoskube_faults._kube import objects
from chaoskube_faults._kube.owners import Spelling

from .findings import Finding, breaks
from .predicting import Predicted

ANNOTATION = "accept.chaoskube-faults/"
_MAX_BYTES = 32 << 20
type _Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Accepted(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
    namespace: _Text = "default"
    workload: _Text
    incident: _Text
    reason: _Text


class _Baseline(BaseModel):
    version: Literal[1] = 1
    accepted: list[Accepted] | None


def read_baseline(path: Path) -> list[Accepted]:
    try:
        entries = _Baseline.model_validate(read_mapping(path, "baseline", _MAX_BYTES)).accepted or []
    except ValidationError as error:
        first = error.errors()[0]
        raise Refused(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg'].lower()}") from None
    for entry in entries:
        _check_incident(entry.incident, str(path))
    return entries


def accept(predicted: Sequence[Predicted], baseline: Sequence[Accepted]) -> None:
    listed: dict[tuple[str, str, str], list[Accepted]] = {}
    for entry in baseline:
        listed.setdefault((entry.namespace, Spelling.parse(entry.workload).name, entry.incident), []).append(entry)
    for subject, finding, _ in predicted:
        annotations = objects.annotations_of(subject.written)
        reasons = {
            key.removeprefix(ANNOTATION): text.strip()
            for key, text in annotations.items()
            if key.startswith(ANNOTATION)
        }
        for incident, reason in reasons.items():
            _check_incident(incident, f"The annotation {ANNOTATION}{incident} of {subject.title}")
            if not reason:
                raise Refused(f"The annotation {ANNOTATION}{incident} of {subject.title} needs a reason as its value.")
        entries = listed.get((subject.ns, subject.name, finding["incident"]), ())
        in_file = (entry.reason for entry in entries if Spelling.parse(entry.workload).fits(subject.title))
        finding["accepted"] = reasons.get(finding["incident"]) or next(in_file, None)


def baseline_of(findings: Iterable[Finding]) -> str:
    """One that accepts all that breaks now."""
    entries = [
        {"namespace": found["namespace"], "workload": found["workload"], "incident": found["incident"]}
        | {"reason": found["accepted"] or "It was there when the gate was set up."}
        for found in findings
        if breaks(found)
    ]
    return yaml.dump({"version": 1, "accepted": entries}, Dumper=yaml.CSafeDumper, sort_keys=False)


def _check_incident(name: str, where: str) -> None:
    if name not in AUDITED:
        raise Refused(f"{where}: there is no incident {name!r}{suggestion(name, AUDITED)}")
