"""What a team has accepted, with a reason: by an annotation on the object, or in a baseline file."""

import os
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path, PurePath
from typing import Annotated, Literal

import yaml
from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError

from chaoskube_faults._incidents.scenarios import AUDITED
from chaoskube_faults._inputs import Refused, suggestion
from chaoskube_faults._inputs.documents import read_mapping
from chaoskube_faults._inputs.printing import without_controls
from chaoskube_faults._kube.owners import Spelling
from chaoskube_faults._sources import Omission

from .findings import NOT_JUDGED, Audit, NotJudged, breaks, environment_of, not_judged_in
from .fleet import Fleet
from .predicting import Predicted

ANNOTATION = "accept.chaoskube-faults/"
_FIRST_REASON = "It was there when the gate was set up."
_MAX_BYTES = 32 << 20
type _Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Accepted(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
    environment: _Text | None = None  # without one, it holds in all
    namespace: _Text = "default"
    workload: _Text
    incident: _Text
    reason: _Text


class AcceptedOmission(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
    environment: _Text | None = None
    namespace: _Text | None = None
    name: _Text
    reason: _Text


class Baseline(BaseModel):
    version: Literal[1] = 1
    accepted: list[Accepted] | None = None
    not_judged: list[AcceptedOmission] | None = None

    def for_lone_environment(self, path: Path) -> "Baseline":
        """Return a copy in which that environment's entries hold, although the findings of a lone one name none."""
        alone = self.model_copy(deep=True)
        entries: list[Accepted | AcceptedOmission] = [*(alone.accepted or ()), *(alone.not_judged or ())]
        for entry in entries:
            if entry.environment and _as_path(entry.environment) == _as_path(os.path.relpath(path)):
                entry.environment = None
        return alone


def read_baseline(path: Path) -> Baseline:
    try:
        baseline = Baseline.model_validate(read_mapping(path, "baseline", _MAX_BYTES))
    except ValidationError as error:
        first = error.errors()[0]
        raise Refused(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg'].lower()}") from None
    if not baseline.model_fields_set - {"version"}:
        raise Refused(f"{path} is not a baseline: it has neither `accepted` nor `not_judged`.")
    for entry in baseline.accepted or ():
        _check_incident(entry.incident, list(AUDITED), str(path))
    return baseline


def accept(predicted: Sequence[Predicted], baseline: Baseline) -> None:
    """Give each finding the reason for which it is accepted, if there is one."""
    listed: dict[tuple[object, ...], list[Accepted]] = {}
    for entry in baseline.accepted or ():
        key = _as_path(entry.environment), entry.namespace, Spelling.parse(entry.workload).name, entry.incident
        listed.setdefault(key, []).append(entry)
    for workload, finding, _ in predicted:
        reasons = _reasons_in(workload.annotations, workload.title)
        entries = (
            entry
            for environment in (_as_path(environment_of(finding)), None)
            for entry in listed.get((environment, workload.ns, workload.name, finding["incident"]), ())
        )
        in_file = (entry.reason for entry in entries if Spelling.parse(entry.workload).fits(workload.title))
        finding["accepted"] = reasons.get(finding["incident"]) or next(in_file, None)


def not_judged(fleets: Sequence[Fleet], baseline: Baseline) -> list[NotJudged]:
    """Return an entry for each omission, with the reason for which it is accepted, if there is one."""
    listed = {
        (_as_path(entry.environment), _omission_key(entry.namespace, entry.name)): entry.reason
        for entry in baseline.not_judged or ()
    }

    def reason_for(omission: Omission, environment: str | None) -> str | None:
        shown = f"{omission.namespace}/{omission.name}"  # as the terminal shows it
        names = _omission_key(omission.namespace, omission.name), _omission_key(None, shown)
        in_file = (listed[key] for key in product((_as_path(environment), None), names) if key in listed)
        return _reasons_in(omission.annotations, omission.name).get(NOT_JUDGED) or next(in_file, None)

    return [
        NotJudged(
            name=omission.name,
            namespace=omission.namespace,
            environment=fleet.environment,
            file=omission.file,
            line=omission.line,
            reason=omission.reason,
            accepted=reason_for(omission, fleet.environment),
        )
        for fleet in fleets
        for omission in fleet.omissions
    ]


def baseline_of(audit: Audit) -> str:
    """Return a baseline that accepts all that breaks now, and all that was not judged."""
    findings = [
        _stated(environment=environment_of(found))
        | {"namespace": found["namespace"], "workload": found["workload"], "incident": found["incident"]}
        | {"reason": found["accepted"] or _FIRST_REASON}
        for found in audit["findings"]
        if breaks(found)
    ]
    omissions = [
        _stated(environment=environment_of(entry), namespace=entry["namespace"])
        | {"name": entry["name"], "reason": entry["accepted"] or _FIRST_REASON}
        for entry in not_judged_in(audit)
    ]
    for written in (*findings, *omissions):  # a file's name need not be Unicode, and YAML must be
        written |= {key: without_controls(text) for key, text in written.items()}
    content = {"version": 1, "accepted": findings} | ({"not_judged": omissions} if omissions else {})
    return yaml.dump(content, Dumper=yaml.CSafeDumper, sort_keys=False)


def _stated(**fields: str | None) -> dict[str, str]:
    return {key: text for key, text in fields.items() if text}


def _as_path(environment: str | None) -> PurePath | None:
    """An environment may be written with `./` or a final slash, and on Windows with backslashes."""
    return PurePath(without_controls(environment).strip().replace("\\", "/")) if environment else None


def _omission_key(namespace: str | None, name: str) -> tuple[str, PurePath]:
    """A path may be written with `./` or a final slash, and a kind with capitals, as in its manifest."""
    return namespace or "default", PurePath(without_controls(name).strip().lower())


def _reasons_in(annotations: Mapping[str, object], owner: str) -> dict[str, str]:
    reasons = {}
    for key, text in annotations.items():
        if str(key).startswith(ANNOTATION):
            where = f"The annotation {key} of {owner}"
            _check_incident(incident := key.removeprefix(ANNOTATION), [*AUDITED, NOT_JUDGED], where)
            if not isinstance(text, str) or not text.strip():
                raise Refused(f"{where} needs a reason as its value.")
            reasons[incident] = text.strip()
    return reasons


def _check_incident(name: str, known: list[str], where: str) -> None:
    if name not in known:
        raise Refused(f"{where}: there is no incident {name!r}{suggestion(name, known)}")
