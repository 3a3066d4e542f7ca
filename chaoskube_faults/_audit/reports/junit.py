"""An audit as JUnit XML. What fails the gate is a failure, and what is not known an error. Other breaks are skipped."""

from collections.abc import Iterator

from junitparser import Error, Failure, Skipped, TestCase

from chaoskube_faults._audit.findings import NOT_JUDGED, Audit, full_name_of, not_judged_in
from chaoskube_faults._inputs.printing import one_line
from chaoskube_faults._runs.reports.junit import document_of

from .standing import Standing, standing_of
from .wording import explanation, why_not_judged, why_nothing_was_judged

_RESULTS = {"fails": Failure, "in-doubt": Error, "below-the-gate": Skipped, "accepted": Skipped}


def junit_of(audit: Audit) -> str:
    return document_of("chaoskube-faults audit", _cases(audit))


def _cases(audit: Audit) -> Iterator[TestCase]:
    for finding in audit["findings"]:
        name, standing = full_name_of(finding), standing_of(finding, audit)
        message = "" if standing == "holds" else f"{name} {explanation(finding)}"
        yield _case(name, finding["incident"], standing, message)
    for entry in not_judged_in(audit):
        name, standing = full_name_of(entry), "accepted" if entry["accepted"] else "in-doubt"
        yield _case(name, NOT_JUDGED, standing, f"The audit could not judge {name}. {why_not_judged(entry)}")
    if audit["interrupted"]:
        message = "The audit was interrupted before it had replayed every incident. Run it again."
        yield _case("chaoskube-faults", "the audit finishes", "in-doubt", message)
    if "base" in audit and not audit["findings"]:  # some CI systems fail on a file without a case
        yield _case("chaoskube-faults", "the change breaks no workload", "holds", "")
    elif not audit["findings"]:
        yield _case("chaoskube-faults", "the audit judges a workload", "in-doubt", why_nothing_was_judged(audit))


def _case(owner: str, name: str, standing: Standing, message: str) -> TestCase:
    case = TestCase(one_line(name), one_line(owner))
    if standing in _RESULTS:
        case.append(_RESULTS[standing](one_line(message)))
    return case
