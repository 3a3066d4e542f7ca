"""What an audit finds. docs/formats.md describes the fields."""

from collections.abc import Iterable
from typing import Any, Literal, NotRequired, TypedDict, final

from chaoskube_faults._faults.lifecycle.observer import Availability

VERSIONS = (1, 2)
NOT_JUDGED = "not-judged"  # it stands where an incident's name would, in an annotation or a report

type Verdict = Literal["held", "deviated", "inconclusive"]
type Outcome = Literal["breaks", "inconclusive", "accepted", "holds"]
OUTCOMES: tuple[Outcome, ...] = ("breaks", "inconclusive", "accepted", "holds")  # the worst first
type Severity = Literal["high", "medium", "low"]
SEVERITIES: tuple[Severity, ...] = ("high", "medium", "low")  # the worst first
DEFAULT_FAIL_ON: Severity = "medium"


class Evidence(TypedDict):
    cause: str
    met: str  # how we know that this workload met the fault
    rests_on: str
    warnings: list[str]
    availability: list[Availability]
    began: float
    ended: float
    measured: NotRequired[dict[str, str]]  # facts of its real program, as in the config file
    reused: NotRequired[bool]  # it comes from an earlier run, which `ended` dates
    replayed_on: NotRequired[str]  # the workload, such as shop/deployment/web, whose replay also stands for this one


class FixFile(TypedDict):
    name: str
    text: str


class Fix(TypedDict):
    summary: str
    cost: str
    files: list[FixFile]
    verified: bool | None  # None if it was not replayed
    doubt: str | None  # why it is not verified
    reused: NotRequired[bool]  # all the replays behind `verified` come from an earlier run
    # Only for a chart's workload, with --fix-dir.
    values: NotRequired[dict[str, Any]]  # those of this finding, among all in the release's file
    to_apply: NotRequired[str]
    also_changes: NotRequired[list[str]]  # the other fields and objects that these values change
    without_value: NotRequired[list[str]]  # a sentence for each field that stays a patch


@final
class Finding(TypedDict):
    namespace: str
    workload: str
    incident: str
    predicted: Literal["holds", "breaks"]
    proved: Verdict | None
    reason: str
    # An audit of release 0.2 lacks these.
    environment: NotRequired[str | None]
    causes: NotRequired[list[str]]
    reasons: NotRequired[list[str]]  # one for each of `causes`
    assumes: NotRequired[list[str]]
    rests_on_program: NotRequired[bool]  # the prediction would be another if the program were not as assumed
    affects: NotRequired[list[str]]  # the workloads that fail with it
    needs: NotRequired[list[str]]  # the workloads that it calls
    severity: NotRequired[Severity | None]  # None if it holds
    severity_reason: NotRequired[str | None]
    change: NotRequired[Literal["new", "worse"] | None]  # since --base
    worse_because: NotRequired[str | None]
    known_causes: NotRequired[list[str]]  # those that the baseline accepts or --base had, beside others that are new
    fix: Fix | None
    advice: str | None
    accepted: str | None
    file: str | None
    line: int | None
    evidence: Evidence | None


@final
class NotJudged(TypedDict):
    name: str  # such as prometheus/watch, or a path
    namespace: str | None
    environment: NotRequired[str | None]
    file: str | None
    line: int | None
    reason: str
    accepted: str | None


class Brief(TypedDict):
    """Names a finding that an audit of a change does not count."""

    environment: str | None
    namespace: str
    workload: str
    incident: str
    causes: list[str]


class Base(TypedDict):
    ref: str
    commit: str
    mended: list[Brief]  # with the causes that are gone
    unchanged: list[Brief]  # these broke before, on the workloads that the change reaches


class Audit(TypedDict):
    version: int
    findings: list[Finding]
    not_judged: NotRequired[list[NotJudged]]  # release 0.2.0 did not record it
    fail_on: NotRequired[Severity]  # the least severity that fails the gate
    base: NotRequired[Base]
    interrupted: bool
    notes: list[str]
    shard: tuple[int, int]  # its number, and how many there are
    shard_of: NotRequired[str]  # the same in all shards of one audit


def version_for(entries: Iterable[Finding | NotJudged]) -> int:
    """Return 2 if there are environments, since a reader of version 1 would let one's finding hide another's."""
    return 2 if any(map(environment_of, entries)) else 1


def environment_of(entry: Finding | NotJudged) -> str:
    """Return the path of its overlay or cluster. It is empty if the input has only one."""
    return entry.get("environment") or ""


def workload_of(finding: Finding) -> tuple[str, str]:
    """Return the environment and the workload's name, which tell it from every other in the audit."""
    return environment_of(finding), key_of(finding)[0]


def key_of(finding: Finding) -> tuple[str, str]:
    """Return the workload's name and the incident, which tell a finding from the others of its environment."""
    return f"{finding['namespace']}/{finding['workload']}", finding["incident"]


def measured_facts(findings: Iterable[Finding]) -> dict[str, dict[str, str]]:
    """Return what their proofs measured, by workload, as the config file's `workloads` has it."""
    workloads: dict[str, dict[str, str]] = {}
    for finding in findings:
        if finding["evidence"] and (measured := finding["evidence"].get("measured")):
            workloads.setdefault(key_of(finding)[0], {}).update(measured)
    return workloads


def name_of(entry: NotJudged) -> str:
    return f"{entry['namespace']}/{entry['name']}" if entry["namespace"] else entry["name"]


def full_name_of(entry: Finding | NotJudged) -> str:
    """Return the name of the workload, object or path, with its namespace and its environment."""
    name = key_of(entry)[0] if "workload" in entry else name_of(entry)
    return f"{name} in {environment}" if (environment := environment_of(entry)) else name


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


def severity_of(finding: Finding) -> Severity:
    """Return the severity of a finding that breaks. One of release 0.2 has none, and fails every gate as it did."""
    return finding.get("severity") or "high"


def rank_of(finding: Finding) -> int:
    """Return its place in `SEVERITIES`, which is smaller for a worse one."""
    return SEVERITIES.index(severity_of(finding))


def fail_on_of(audit: Audit) -> Severity:
    return audit.get("fail_on", DEFAULT_FAIL_ON)


def fails_gate(finding: Finding, audit: Audit) -> bool:
    return outcome_of(finding) == "breaks" and rank_of(finding) <= SEVERITIES.index(fail_on_of(audit))


def is_in_doubt(finding: Finding) -> bool:
    """Tell whether its replay was inconclusive, and nobody has accepted it."""
    return finding["proved"] == "inconclusive" and not finding["accepted"]


def not_judged_in(audit: Audit) -> list[NotJudged]:
    return audit.get("not_judged", [])


def unaccepted_in(audit: Audit) -> list[NotJudged]:
    """Return what was not judged and keeps the audit from passing."""
    return [entry for entry in not_judged_in(audit) if not entry["accepted"]]


def has_shown_nothing(audit: Audit) -> bool:
    """Tell whether it fails for want of a finding. A change need not reach any workload."""
    return not audit["findings"] and "base" not in audit


def exit_code(audit: Audit) -> int:
    findings = audit["findings"]
    if any(fails_gate(finding, audit) for finding in findings) and not audit["interrupted"]:
        return 1
    is_incomplete = audit["interrupted"] or any(map(is_in_doubt, findings)) or unaccepted_in(audit)
    return 3 if is_incomplete or has_shown_nothing(audit) else 0
