"""The baseline file, in which a team lists what it accepts. docs/formats.md describes its versions."""

import os
from datetime import UTC, date, datetime
from pathlib import Path, PurePath
from typing import Annotated, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, ValidationError

from chaoskube_faults._incidents.scenarios import AUDITED
from chaoskube_faults._inputs import Refused, suggestion
from chaoskube_faults._inputs.documents import read_mapping
from chaoskube_faults._inputs.printing import without_controls

VERSION = 2
MAX_BYTES = 32 << 20


def _as_date(value: object) -> date:
    try:
        return date.fromisoformat(str(value).strip())
    except ValueError:
        raise ValueError("give a day as year-month-day, such as 2027-03-31") from None


def _as_list(value: object) -> object:
    return value.split(",") if isinstance(value, str) else value


type _Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, defer_build=True)
    environment: _Text | None = None  # without one, it holds in all
    reason: _Text
    until: Annotated[date, BeforeValidator(_as_date)] | None = None  # the last day on which it holds

    @property
    def has_ended(self) -> bool:
        return self.until is not None and self.until < datetime.now(UTC).date()

    def _located(self, name: str) -> str:
        return f"{name} in {self.environment}" if self.environment else name


class Accepted(Entry):
    namespace: _Text = "default"
    workload: _Text
    incident: _Text
    causes: Annotated[list[_Text], BeforeValidator(_as_list), Field(min_length=1)] | None = None  # without, any

    def __str__(self) -> str:
        causes = f" ({', '.join(self.causes)})" if self.causes else ""
        return self._located(f"{self.namespace}/{self.workload}") + f" under {self.incident}{causes}"


class AcceptedOmission(Entry):
    namespace: _Text | None = None
    name: _Text

    def __str__(self) -> str:
        return self._located(f"{self.namespace}/{self.name}" if self.namespace else self.name)


class Baseline(BaseModel):
    model_config = ConfigDict(defer_build=True)
    accepted: Annotated[list[Accepted], BeforeValidator(lambda value: value or [])] = Field(default_factory=list)
    not_judged: Annotated[list[AcceptedOmission], BeforeValidator(lambda value: value or [])] = Field(
        default_factory=list
    )

    @property
    def entries(self) -> list[Entry]:
        return [*self.accepted, *self.not_judged]

    def for_lone_environment(self, path: Path) -> Self:
        """Return a copy in which that environment's entries hold, although the findings of a lone one name none."""
        alone = self.model_copy(deep=True)
        for entry in alone.entries:
            if entry.environment and as_path(entry.environment) == as_path(os.path.relpath(path)):
                entry.environment = None
        return alone


def read_baseline(path: Path) -> Baseline:
    content = read_mapping(path, "baseline", MAX_BYTES)
    version = str(content.get("version", 1)).strip()
    if version.isdecimal() and int(version) > VERSION:
        raise Refused(f"{path} has version {version}, which needs a newer chaoskube-faults.")
    if version.removesuffix(".0") not in ("1", "2"):
        raise Refused(f"{path}: version: give {VERSION}, the version of this file's format.")
    try:
        baseline = Baseline.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ").lower()
        raise Refused(f"{path}: {'.'.join(map(str, first['loc']))}: {problem}") from None
    if not baseline.model_fields_set:
        raise Refused(f"{path} is not a baseline: it has neither `accepted` nor `not_judged`.")
    for entry in baseline.accepted:
        check_incident(entry.incident, list(AUDITED), str(path))
    return baseline


def as_path(environment: str | None) -> PurePath | None:
    """An environment may be written with `./` or a final slash, and on Windows with backslashes."""
    return PurePath(without_controls(environment).strip().replace("\\", "/")) if environment else None


def check_incident(name: str, known: list[str], where: str) -> None:
    if name not in known:
        raise Refused(f"{where}: there is no incident {name!r}{suggestion(name, known)}")
