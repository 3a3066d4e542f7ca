"""Gathers an audit's findings by cause, so that each thing to do is told once. It is pure."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from chaoskube_faults._audit.findings import (
    SEVERITIES,
    Audit,
    Finding,
    disagrees,
    fails_gate,
    is_in_doubt,
    outcome_of,
    rank_of,
    severity_of,
    workload_of,
)

from .wording import word_for


class Task(NamedTuple):
    """One cause, or several that the same workloads have and that one remedy mends."""

    causes: list[str]
    findings: list[Finding]  # the worst first, and each with only these causes


def is_minor(finding: Finding, audit: Audit) -> bool:
    """Tell whether it is of low severity, and no reason for the audit not to pass."""
    is_low = outcome_of(finding) == "breaks" and severity_of(finding) == "low"
    return is_low and not fails_gate(finding, audit) and not is_in_doubt(finding)


def tasks_of(audit: Audit) -> list[Task]:
    """Return the things to do. The new and the worst come first, and then those that more workloads would feel."""
    to_tell = (one for one in audit["findings"] if outcome_of(one) in ("breaks", "inconclusive") or disagrees(one))
    having: dict[str, list[Finding]] = {}
    # A finding with few causes is the better example, since its fix and its severity are those of this cause.
    for finding in sorted(to_tell, key=lambda one: (_urgency(one), len(_causes_of(one)))):
        for cause in () if is_minor(finding, audit) else _causes_of(finding):
            having.setdefault(cause, []).append(finding)

    def likeness(cause: str) -> object:
        return frozenset((workload_of(finding), remedy_of(finding)) for finding in having[cause])

    tasks = []
    for causes in grouped(having, likeness).values():
        findings = {id(finding): finding for cause in causes for finding in having[cause]}
        tasks.append(Task(causes, [_with_only(causes, one) for one in sorted(findings.values(), key=_urgency)]))
    return sorted(tasks, key=lambda task: (_is_known(task), _urgency(task.findings[0]), -_reach(task)))


def remedy_of(finding: Finding) -> tuple[object, ...]:
    """Return what is equal for two findings if their remedies differ only in the name of the workload."""
    fix = finding["fix"]
    text = fix["summary"] if fix else finding["advice"] or ""
    name = finding["workload"].partition("/")[2]  # its budget and its autoscaler often have it too
    unnamed = text.replace(finding["workload"], "").replace(f"/{name}", "")
    if not fix:
        return word_for(finding), unnamed
    return word_for(finding), unnamed, repr(fix.get("values")), fix["verified"], fix["doubt"]


def grouped[Item, Key](items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def _is_known(task: Task) -> bool:
    return all(cause in one.get("known_causes", ()) for one in task.findings for cause in _causes_of(one))


def _urgency(finding: Finding) -> int:
    return rank_of(finding) if outcome_of(finding) == "breaks" else len(SEVERITIES)


def _reach(task: Task) -> int:
    workloads = set(map(workload_of, task.findings))
    return len(workloads) + len({name for finding in task.findings for name in finding.get("affects", ())})


def _causes_of(finding: Finding) -> list[str]:
    """Where no rule explains a finding, as when its replay is inconclusive, its verdict stands for the cause."""
    is_explained = finding.get("causes") and outcome_of(finding) == "breaks"
    return finding["causes"] if is_explained else [f"{finding['incident']} ({word_for(finding)})"]


def _with_only(causes: list[str], finding: Finding) -> Finding:
    own, reasons = finding.get("causes", []), finding.get("reasons", [])
    if len(own) != len(reasons) or not (kept := [pair for pair in zip(own, reasons, strict=True) if pair[0] in causes]):
        return finding
    narrowed = finding.copy()
    narrowed["causes"], narrowed["reasons"] = [cause for cause, _ in kept], [reason for _, reason in kept]
    return narrowed
