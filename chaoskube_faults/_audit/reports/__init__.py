"""Writes an audit's reports into the folder of `--report-dir`."""

from typing import TYPE_CHECKING

from chaoskube_faults._audit.findings import Audit
from chaoskube_faults._inputs.redaction import OUTPUT
from chaoskube_faults._inputs.saving import has_text

if TYPE_CHECKING:
    from chaoskube_faults._runs.reports.folder import ReportFolder

_BASELINE, _NEW_BASELINE = "baseline.yaml", "baseline.new.yaml"


def write_reports(folder: "ReportFolder", audit: Audit) -> None:
    # Imported here, since the terminal's output comes from this package too and needs none of them.
    from chaoskube_faults._runs.reports import as_json

    from .facts import facts_of
    from .junit import junit_of
    from .pages import pages_of
    from .sarif import sarif_of

    audit = OUTPUT(audit)
    texts = {"audit.json": as_json(audit), "audit.sarif": sarif_of(audit), "junit.xml": junit_of(audit)}
    if facts := facts_of(audit["findings"]):
        texts["facts.yaml"] = facts
    folder.write(texts | pages_of(audit))


def offer_baseline(folder: "ReportFolder", audit: Audit) -> str | None:
    """Write a baseline that accepts this audit, beside any that the team has made its own. Return a note if so."""
    from chaoskube_faults._audit.baseline_writing import baseline_of

    if "base" in audit:  # it has only some of the findings
        return None
    text = OUTPUT.text(baseline_of(audit))
    for name in filter(folder.is_input, (_BASELINE, _NEW_BASELINE)):
        folder.hand_over(name)  # or a later audit without --baseline would widen what the gate accepts
    folder.withdraw([_NEW_BASELINE])
    if folder.is_free(_BASELINE):
        folder.write({_BASELINE: text})
    elif not has_text(folder.path / _BASELINE, text):
        kept = f"{folder.path / _BASELINE} was kept, since it is in use or may have been edited."
        if not folder.is_free(_NEW_BASELINE):
            return kept
        folder.write({_NEW_BASELINE: text})
        return f"{kept} The new baseline file {_NEW_BASELINE} beside it accepts all that this audit found."
    return None
