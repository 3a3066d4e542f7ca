"""What an audit finds. docs/formats.md describes the fields."""

from collections.abc import Iterable
from typing import Literal, TypedDict

from chaoskube_faults._faults.lifecycle.observer import Availability

VERSION = 1

type Verdict = Literal["held", "deviated", "inconclusive"]
type Outcome = Literal["breaks", "inconclusive", "accepted", "holds"]
OUTCOMES: tuple[Outcome, ...] = ("breaks", "inconclusive", "accepted", "holds")  # the worst first


class Evidence(TypedDict):
    cause: str
    met: str  # how we know that this workload met the fault
    rests_on: str
    warnings: list[str]
    availability: list[Availability]
    began: float
    ended: float


class FixFile(TypedDict):
    name: str
    text: str


class Fix(TypedDict):
    summary: str
    cost: str
    files: list[FixFile]
    verified: bool | None  # None if it was not replayed
    doubt: str | None  # why it is not verified


class Finding(TypedDict):
    namespace: str
    workload: str
    incident: str
    predicted: Literal["holds", "breaks"]
    proved: Verdict | None
    reason: str
    fix: Fix | None
    advice: str | None
    accepted: str | None
    file: str | None
    line: int | None
    evidence: Evidence | None


class Audit(TypedDict):
    version: int
    findings: list[Finding]
    interrupted: bool
    notes: list[str]
    shard: tuple[int, int]  # its number, and how many there are


def key_of(finding: Finding) -> tuple[str, str]:
    return f"{finding['namespace']}/{finding['workload']}", finding["incident"]


def breaks(finding: Finding) -> bool:
    """Proof wins over prediction."""
    if finding["proved"] in ("held", "deviated"):
        return finding["proved"] == "deviated"
    return finding["predicted"] == "breaks"


def disagrees(finding: Finding) -> bool:
    return breaks(finding) != (finding["predicted"] == "breaks")


def outcome_of(finding: Finding) -> Outcome:
    if not breaks(finding) and finding["proved"] != "inconclusive":
        return "holds"
    if finding["accepted"]:
        return "accepted"
    return "breaks" if breaks(finding) else "inconclusive"


def exit_code(audit: Audit) -> int:
    outcomes = set(map(outcome_of, audit["findings"]))
    if "breaks" in outcomes and not audit["interrupted"]:
        return 1
    return 3 if audit["interrupted"] or "inconclusive" in outcomes else 0


def missing_shards(audits: Iterable[Audit]) -> list[str]:
    given = {(audit["shard"][0], audit["shard"][1]) for audit in audits}
    needed = {(part, parts) for _, parts in given for part in range(1, parts + 1)}
    return [f"{part}/{parts}" for part, parts in sorted(needed - given)]


def merged(audits: Iterable[Audit]) -> Audit:
    """Of two findings for one workload and incident, a proved one stays."""
    whole = Audit(version=VERSION, findings=[], interrupted=False, notes=[], shard=(1, 1))
    by_key: dict[tuple[str, str], Finding] = {}
    for audit in audits:
        whole["interrupted"] |= audit["interrupted"]
        whole["notes"] = list(dict.fromkeys(whole["notes"] + audit["notes"]))
        for finding in audit["findings"]:
            if finding["proved"] or key_of(finding) not in by_key:
                by_key[key_of(finding)] = finding
    whole["findings"] = sorted(by_key.values(), key=lambda finding: key_of(finding)[0])
    return whole
