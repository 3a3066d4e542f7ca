"""An audit for people and for CI: its table, its sentences, and its report files."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from chaoskube_faults._audit.acceptance import baseline_of
from chaoskube_faults._audit.findings import OUTCOMES, Audit, Finding, breaks, disagrees, key_of, outcome_of
from chaoskube_faults._families import AUDITED
from chaoskube_faults._inputs.phrases import counted
from chaoskube_faults._inputs.printing import printable
from chaoskube_faults._inputs.redaction import OUTPUT
from chaoskube_faults._runs.reports import write_json
from chaoskube_faults._runs.reports.pages import render
from chaoskube_faults._runs.reports.plots import Plot, plots_of

from . import sarif


class Row(NamedTuple):
    name: str
    cells: dict[str, Finding]  # by incident


class Grid(NamedTuple):
    incidents: list[str]
    rows: list[Row]  # the worst first


def grid_of(audit: Audit) -> Grid:
    rows: dict[str, Row] = {}
    for finding in audit["findings"]:
        name, incident = key_of(finding)
        rows.setdefault(name, Row(name, {})).cells[incident] = finding

    def badness(row: Row) -> list[int]:
        counts = Counter(map(outcome_of, row.cells.values()))
        return [-counts[outcome] for outcome in OUTCOMES[:-1]]

    present = dict.fromkeys(finding["incident"] for finding in audit["findings"])
    return Grid([name for name in {**AUDITED, **present} if name in present], sorted(rows.values(), key=badness))


def word_for(finding: Finding) -> str:
    """A star marks a proof that went against the prediction, and a question mark a prediction that stayed unproved."""
    outcome = outcome_of(finding)
    if outcome == "inconclusive":
        return "holds?"
    if finding["proved"] == "inconclusive" and outcome == "breaks":
        return "breaks?"
    return f"{outcome}*" if disagrees(finding) else outcome


def headline(audit: Audit) -> str:
    findings = audit["findings"]
    workloads = {key_of(finding)[0] for finding in findings}
    broken = {key_of(finding)[0] for finding in findings if outcome_of(finding) == "breaks"}
    counts = Counter(map(outcome_of, findings))
    text = f"{len(broken)} of {counted(len(workloads), 'workload')} {'breaks' if len(broken) == 1 else 'break'}"
    text += f", in {counts['breaks']} of {counted(len(findings), 'finding')}."
    if counts["accepted"]:
        text += f" {counts['accepted']} more {'is' if counts['accepted'] == 1 else 'are'} accepted."
    return text


def basis(audit: Audit) -> list[str]:
    findings, lines = audit["findings"], []
    proved = Counter(finding["proved"] for finding in findings)
    if audit["interrupted"]:
        lines.append(f"The audit was interrupted, and {counted(proved[None], 'finding')} stayed a prediction.")
    elif proved[None] == len(findings):
        lines.append("These are predictions. To replay each incident in a sandbox, add --prove.")
    if conclusive := proved["held"] + proved["deviated"]:
        lines.append(f"{conclusive} of {len(findings)} are proved.")
    if proved["inconclusive"]:
        lines.append(f"For {proved['inconclusive']}, marked ?, the proof was inconclusive and the prediction stands.")
    if against := sum(map(disagrees, findings)):
        lines.append(f"For {against}, marked *, the proof went against the prediction, and the proof counts.")
    if any("stand-in" in evidence["rests_on"] for finding in findings if (evidence := finding["evidence"])):
        lines.append("Stand-ins ran for some images, so their own start-up and shutdown were not tested.")
    if tried := [fix["verified"] for finding in findings if (fix := finding["fix"]) and fix["verified"] is not None]:
        lines.append(f"{sum(tried)} of {len(tried)} fixes are verified.")
    return lines + audit["notes"]


def sentences(finding: Finding) -> list[tuple[str, str]]:
    """Each with its label."""
    lines = [
        (f"Predicted to {finding['predicted'].removesuffix('s')}" if disagrees(finding) else "Why", finding["reason"])
    ]
    if evidence := finding["evidence"]:
        lines.append(("Not proved" if finding["proved"] == "inconclusive" else "Proved", evidence["cause"]))
    if (fix := finding["fix"]) and breaks(finding):
        label = {None: "Fix", True: "Verified fix", False: "Unverified fix"}[fix["verified"]]
        lines += [(label, fix["summary"]), ("Cost", fix["cost"]), ("Doubt", fix["doubt"] or "")]
    if breaks(finding):
        lines.append(("What would help", finding["advice"] or ""))
    lines.append(("Accepted", finding["accepted"] or ""))
    return [(label, text) for label, text in lines if text]


def plots(finding: Finding) -> list[Plot]:
    if not (evidence := finding["evidence"]):
        return []
    began, seconds = evidence["began"], max(evidence["ended"] - evidence["began"], 0.001)
    return list(plots_of(evidence["availability"], lambda at: round(min(max((at - began) / seconds, 0), 1) * 100, 2)))


def write_audit(folder: Path, audit: Audit) -> None:
    audit = OUTPUT(audit)
    write_json(folder / "audit.json", audit)
    write_json(folder / "audit.sarif", sarif.log_of(audit, sentences))
    (folder / "baseline.yaml").write_text(baseline_of(audit["findings"]), "utf-8")
    _write_junit(folder / "junit.xml", audit)
    values = {"grid": grid_of(audit), "headline": headline(audit), "basis": basis(audit)}
    helpers = {
        "word_for": word_for,
        "outcome_of": outcome_of,
        "sentences": sentences,
        "plots": plots,
        "incidents": AUDITED,
    }
    for template, name in [("audit.md", "summary.md"), ("audit.html", "report.html")]:
        (folder / name).write_text(render(template, values | helpers), "utf-8", "replace")


def _write_junit(path: Path, audit: Audit) -> None:
    from junitparser import Error, Failure, JUnitXml, Skipped, TestCase, TestSuite  # slow to import

    suite = TestSuite("chaoskube-faults audit")
    kinds = {"breaks": Failure, "inconclusive": Error, "accepted": Skipped}
    for finding in audit["findings"]:
        case = TestCase(finding["incident"], printable(key_of(finding)[0]))
        if kind := kinds.get(outcome_of(finding)):
            case.result = [kind(printable(" ".join(f"{label}: {text}" for label, text in sentences(finding))))]
        suite.add_testcase(case)
    if audit["interrupted"]:
        suite.add_testcase(stopped := TestCase("the audit finishes", "chaoskube-faults"))
        stopped.result = [Error("It was interrupted.")]
    whole = JUnitXml()
    whole.add_testsuite(suite)
    whole.write(str(path), pretty=True)
