"""An audit as JUnit XML. What fails the gate is a failure, and what is not known an error. Other breaks are skipped."""

from collections.abc import Iterator

from junitparser import Error, Failure, Skipped, TestCase

from chaoskube_faults._audit.findings import (
    NOT_JUDGED,
    Audit,
    fails_gate,
    full_name_of,
    is_in_doubt,
    not_judged_in,
    outcome_of,
)
from chaoskube_faults._inputs.printing import one_line
from chaoskube_faults._runs.reports.junit import document_of

from .wording import explanation, why_not_judged, why_nothing_was_judged

_RESULTS = {"breaks": Failure, "inconclusive": Error, "accepted": Skipped}


def junit_of(audit: Audit) -> str:
    return document_of("chaoskube-faults audit", _cases(audit))


def _cases(audit: Audit) -> Iterator[TestCase]:
    for finding in audit["findings"]:
        outcome = outcome_of(finding)
        if outcome == "breaks" and not fails_gate(finding, audit):
            outcome = "inconclusive" if is_in_doubt(finding) else "accepted"
        yield _case(
            full_name_of(finding), finding["incident"], outcome, "" if outcome == "holds" else explanation(finding)
        )
    for entry in not_judged_in(audit):
        outcome = "accepted" if entry["accepted"] else "inconclusive"
        yield _case(full_name_of(entry), NOT_JUDGED, outcome, why_not_judged(entry))
    if audit["interrupted"]:
        yield _case("chaoskube-faults", "the audit finishes", "inconclusive", "It was interrupted.")
    if "base" in audit and not audit["findings"]:  # some CI systems fail on a file without a case
        yield _case("chaoskube-faults", "the change breaks no workload", "holds", "")
    elif not audit["findings"]:
        yield _case("chaoskube-faults", "the audit judges a workload", "inconclusive", why_nothing_was_judged(audit))


def _case(owner: str, name: str, outcome: str, message: str) -> TestCase:
    case = TestCase(one_line(name), one_line(owner))
    if outcome in _RESULTS:
        case.append(_RESULTS[outcome](one_line(message)))
    return case
