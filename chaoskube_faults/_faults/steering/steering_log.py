"""Keeps what people did during a run, and when: its acts, notes, adjustments and skipped steps."""

import time
from typing import Literal, NotRequired, TypedDict, get_args

from chaoskube_faults._faults import log
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.redaction import OUTPUT

Mark = Literal["noticed", "diagnosed", "fixed"]
MARKS: tuple[Mark, ...] = get_args(Mark)
MAX_NOTE = 1000
_MAX_ENTRIES = 2000

type LogEntryKind = Literal["act", "note", "skip", "adjustment", "change"]


type RecordedTriggerKind = Literal["restart", "rollout", "deletion"]  # a rollout has a new template


class RecordedTrigger(TypedDict):
    """This is a change that an experiment can make again."""

    kind: RecordedTriggerKind
    ns: str
    workload: str


class LogEntry(TypedDict):
    at: float
    kind: LogEntryKind
    text: str
    by: NotRequired[str]
    mark: NotRequired[Mark]
    trigger: NotRequired[RecordedTrigger]


class SteeringLog:
    def __init__(self) -> None:
        self.entries: list[LogEntry] = []

    def add(self, kind: LogEntryKind, text: str, by: str = "") -> LogEntry:
        self.entries.append(entry := LogEntry(at=time.time(), kind=kind, text=OUTPUT.text(text)))
        if by:
            entry["by"] = by
        return entry

    def of(self, kind: LogEntryKind) -> list[LogEntry]:
        return [entry for entry in self.entries if entry["kind"] == kind]

    def note(self, text: str, mark: str, by: str) -> None:
        if len(self.entries) >= _MAX_ENTRIES:
            raise Refused(
                f"The note was not added, because this run already has {_MAX_ENTRIES} notes and other log entries, "
                "which is the limit."
            )
        entry = self.add("note", text[:MAX_NOTE], by)
        if known := next((found for found in MARKS if found == mark), None):
            entry["mark"] = known
        log.info("Note from %s: %s", by, ": ".join(filter(None, [known, entry["text"]])))
