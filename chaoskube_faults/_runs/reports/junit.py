"""JUnit XML: a deviation is a failure, and a run that is inconclusive, refused or unclean is an error."""

from pathlib import Path

from junitparser import Error, Failure, JUnitXml, Properties, Property, TestCase, TestSuite

from chaoskube_faults._inputs.printing import printable
from chaoskube_faults._runs.result import Result, Results

from .wording import explanation


def write_junit(path: Path, whole: Results) -> None:
    suite = TestSuite("chaoskube-faults")
    if limit := whole["limit"]:
        seconds = sum(result["ended"] - result["started"] for result in whole["experiments"])
        suite.add_testcase(_case(f"limit of {limit['variable']}", seconds, whole["verdict"], [limit["message"]]))
    for result in () if limit else whole["experiments"]:
        lines = [result["cause"], *explanation(result)]
        case = _case(result["title"], result["ended"] - result["started"], result["verdict"], lines)
        if result.get("availability"):
            case.append(_properties(result))
        suite.add_testcase(case)
    document = JUnitXml()
    document.add_testsuite(suite)
    document.update_statistics()
    document.write(str(path), pretty=True)


def _properties(result: Result) -> Properties:
    properties = Properties()
    for entry in result["availability"]:
        for key, value in entry.items():
            if key in ("outage_seconds", "requests", "failed"):
                properties.add_property(Property(printable(f"{entry['namespace']}/{entry['name']}.{key}"), str(value)))
    return properties


def _case(name: str, seconds: float, verdict: str, lines: list[str]) -> TestCase:
    case = TestCase(printable(name), "chaoskube-faults", round(seconds, 3))
    if verdict != "held":
        case.result = [(Failure if verdict == "deviated" else Error)(printable(lines[0]), verdict)]
    case.system_out = "\n".join(map(printable, lines))
    return case
