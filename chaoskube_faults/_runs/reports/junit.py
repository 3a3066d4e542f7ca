"""Writes JUnit XML. A deviation is a failure, and a run that is inconclusive, refused or unclean is an error."""

from collections.abc import Iterable
from xml.etree import ElementTree

from junitparser import Error, Failure, JUnitXml, Properties, Property, TestCase, TestSuite

from chaoskube_faults._inputs.printing import one_line, printable
from chaoskube_faults._runs.result import Result, Results

from .wording import explanation


def document_of(name: str, cases: Iterable[TestCase]) -> str:
    """Return the XML of one suite with these cases."""
    suite = TestSuite(name)
    for case in cases:
        suite.append(case)  # add_testcase would count all cases again for each one
    document = JUnitXml()
    document.add_testsuite(suite)
    document.update_statistics()
    ElementTree.indent(root := ElementTree.fromstring(document.tostring()))  # junitparser's own way is far slower
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def junit_of(whole: Results) -> str:
    cases = []
    if limit := whole["limit"]:
        seconds = sum(result["ended"] - result["started"] for result in whole["experiments"])
        cases.append(_case(f"limit of {limit['variable']}", seconds, whole["verdict"], [limit["message"]]))
    for result in () if limit else whole["experiments"]:
        lines = [result["cause"], *explanation(result)]
        case = _case(result["title"], result["ended"] - result["started"], result["verdict"], lines)
        if result.get("availability"):
            case.append(_properties(result))
        cases.append(case)
    return document_of("chaoskube-faults", cases)


def _properties(result: Result) -> Properties:
    properties = Properties()
    for entry in result["availability"]:
        for key, value in entry.items():
            if key in ("outage_seconds", "requests", "failed"):
                properties.add_property(Property(printable(f"{entry['namespace']}/{entry['name']}.{key}"), str(value)))
    return properties


def _case(name: str, seconds: float, verdict: str, lines: list[str]) -> TestCase:
    case = TestCase(one_line(name), "chaoskube-faults", round(seconds, 3))
    if verdict != "held":
        case.result = [(Failure if verdict == "deviated" else Error)(printable(lines[0]), verdict)]
    case.system_out = "\n".join(map(printable, lines))
    return case
