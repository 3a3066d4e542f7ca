"""An audit's findings as SARIF 2.1.0, for code scanning. Those that hold are left out."""

from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote

from chaoskube_faults._audit.findings import Audit, Finding, key_of, outcome_of
from chaoskube_faults._families import AUDITED

type _Sentences = Callable[[Finding], list[tuple[str, str]]]


def log_of(audit: Audit, sentences: _Sentences) -> dict[str, Any]:
    rules = [{"id": name, "shortDescription": {"text": incident.description}} for name, incident in AUDITED.items()]
    results = [_result(finding, sentences) for finding in audit["findings"] if outcome_of(finding) != "holds"]
    run = {"tool": {"driver": {"name": "chaoskube-faults", "rules": rules}}, "results": results}
    return {"version": "2.1.0", "runs": [run | {"invocations": [{"executionSuccessful": not audit["interrupted"]}]}]}


def _result(finding: Finding, sentences: _Sentences) -> dict[str, Any]:
    name, incident = key_of(finding)
    text = " ".join([f"{name}.", *(f"{label}: {line}" for label, line in sentences(finding))])
    location: dict[str, Any] = {"logicalLocations": [{"fullyQualifiedName": name, "kind": "resource"}]}
    if finding["file"] and finding["file"] != "standard input":
        region = {"region": {"startLine": finding["line"]}} if finding["line"] else {}
        location["physicalLocation"] = {"artifactLocation": {"uri": _uri_of(Path(finding["file"]))}, **region}
    return {
        "ruleId": incident,
        "level": "warning" if outcome_of(finding) == "inconclusive" else "error",
        "message": {"text": text.replace("[", "\\[").replace("]", "\\]")},  # brackets would begin a link
        "locations": [location],
        "partialFingerprints": {"finding/v1": f"{name} {incident}"},
        "suppressions": [{"kind": "external", "justification": reason}] if (reason := finding["accepted"]) else [],
    }


def _uri_of(path: Path) -> str:
    if path.is_absolute() and not path.is_relative_to(Path.cwd()):
        return path.as_uri()
    return quote(path.absolute().relative_to(Path.cwd()).as_posix())
