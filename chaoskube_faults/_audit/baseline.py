"""The baseline file, in which a team lists what it accepts. docs/formats.md describes its versions."""

import os
from dataclasses import MISSING, dataclass, field, fields, replace
from datetime import UTC, date, datetime
from pathlib import Path, PurePath
from typing import Any, Self

from chaoskube_faults._incidents.audited import AUDITED_NAMES
from chaoskube_faults._inputs import Refused, suggestion
from chaoskube_faults._inputs.documents import read_mapping
from chaoskube_faults._inputs.printing import without_controls

from . import file_fields

VERSION = 2
MAX_BYTES = 32 << 20


@dataclass(kw_only=True)
class Entry:
    environment: str | None = None  # without one, it holds in all
    reason: str
    until: date | None = None  # the last day on which it holds

    @property
    def has_ended(self) -> bool:
        return self.until is not None and self.until < datetime.now(UTC).date()

    def _located(self, name: str) -> str:
        return f"{name} in {self.environment}" if self.environment else name


@dataclass(kw_only=True)
class Accepted(Entry):
    namespace: str = "default"
    workload: str
    incident: str
    causes: list[str] | None = None  # without, any

    def __str__(self) -> str:
        causes = f" ({', '.join(self.causes)})" if self.causes else ""
        return self._located(f"{self.namespace}/{self.workload}") + f" under {self.incident}{causes}"


@dataclass(kw_only=True)
class AcceptedOmission(Entry):
    namespace: str | None = None
    name: str

    def __str__(self) -> str:
        return self._located(f"{self.namespace}/{self.name}" if self.namespace else self.name)


@dataclass
class Baseline:
    accepted: list[Accepted] = field(default_factory=list)
    not_judged: list[AcceptedOmission] = field(default_factory=list)

    @classmethod
    def of(cls, content: dict[str, Any], file: Path) -> Self:
        return cls(
            _entries(Accepted, content.get("accepted"), f"{file}: accepted"),
            _entries(AcceptedOmission, content.get("not_judged"), f"{file}: not_judged"),
        )

    @property
    def entries(self) -> list[Entry]:
        return [*self.accepted, *self.not_judged]

    def for_lone_environment(self, path: Path) -> Self:
        """Return a copy in which that environment's entries hold, although the findings of a lone one name none."""

        def here[E: Entry](entry: E) -> E:
            is_own = entry.environment and as_path(entry.environment) == as_path(os.path.relpath(path))
            return replace(entry, environment=None) if is_own else entry

        return replace(self, accepted=list(map(here, self.accepted)), not_judged=list(map(here, self.not_judged)))


def _entries[E: Entry](kind: type[E], written: object, where: str) -> list[E]:
    if not isinstance(written := written or [], list):
        raise Refused(f"{where} must be a list of entries.")
    return [_entry(kind, one, f"{where}.{number}") for number, one in enumerate(written)]


def _entry[E: Entry](kind: type[E], written: object, where: str) -> E:
    defaults = {one.name: one.default for one in fields(kind)}
    if not isinstance(written, dict):
        raise Refused(f"{where} must be a mapping, with keys among {', '.join(defaults)}.")
    for key in written:
        if key not in defaults:
            raise Refused(f"{where} has the unknown key {key!r}{suggestion(str(key), defaults)}")
    values = {}
    for name, default in defaults.items():
        if (value := written.get(name, None if default is MISSING else default)) is not None or default is not None:
            values[name] = _READERS.get(name, file_fields.text)(value, f"{where}.{name}")
    return kind(**values)


def _causes(value: object, where: str) -> list[str]:
    read = file_fields.several(file_fields.text, "[one-replica]")
    if not (causes := read(value.split(",") if isinstance(value, str) else value, where)):
        raise Refused(f"{where} is empty. Name the causes to accept, or leave the key out to accept any.")
    return list(causes)


_READERS: dict[str, file_fields.Reader[Any]] = {"until": file_fields.day, "causes": _causes}  # the others are text


def read_baseline(path: Path) -> Baseline:
    content = read_mapping(path, "baseline", MAX_BYTES)
    version = str(content.get("version", 1)).strip()
    if version.isdecimal() and int(version) > VERSION:
        raise Refused(f"{path} has version {version}, which needs a newer chaoskube-faults.")
    if version.removesuffix(".0") not in ("1", "2"):
        raise Refused(f"{path} has an unknown format version. Write `version: {VERSION}`.")
    baseline = Baseline.of(content, path)
    if not content.keys() & {"accepted", "not_judged"}:
        raise Refused(f"{path} is not a baseline: it has neither `accepted` nor `not_judged`.")
    for entry in baseline.accepted:
        check_incident(entry.incident, list(AUDITED_NAMES), str(path))
    return baseline


def as_path(environment: str | None) -> PurePath | None:
    """An environment may be written with `./` or a final slash, and on Windows with backslashes."""
    return PurePath(without_controls(environment).strip().replace("\\", "/")) if environment else None


def check_incident(name: str, known: list[str], where: str) -> None:
    if name not in known:
        raise Refused(f"{where}: there is no incident {name!r}{suggestion(name, known)}")
