"""The audit's HTML page, and its Markdown summary for a pull request."""

from chaoskube_faults._audit.findings import Audit, Finding, fails_gate, full_name_of, is_in_doubt, outcome_of
from chaoskube_faults._incidents.scenarios import AUDITED
from chaoskube_faults._runs.reports.pages import render
from chaoskube_faults._runs.reports.plots import Plot, plots_of

from . import wording
from .dependencies import drawings_of
from .digest import Digest
from .grid import grid_of


def pages_of(audit: Audit) -> dict[str, str]:
    """Return the text of each page by its file name."""
    values = {
        "grid": grid_of(audit),
        "digest": Digest(audit),
        "headline": wording.headline(audit),
        "basis": wording.basis(audit),
        "notes": audit["notes"],
        "not_judged": wording.unaccepted_first(audit),
        "incidents": AUDITED,
        "cell_for": wording.cell_for,
        "drawings": list(drawings_of(audit)),
        "full_name_of": full_name_of,
        "outcome_of": outcome_of,
        "place_of": wording.place_of,
        "plots": _plots,
        "sentences": wording.sentences,
        "tone_of": lambda finding: _tone_of(finding, audit),
        "why_not_judged": wording.why_not_judged,
        "word_for": wording.word_for,
    }
    templates = {"summary.md": "audit.md", "report.html": "audit.html"}
    return {name: render(template, values, __package__) for name, template in templates.items()}


def _tone_of(finding: Finding, audit: Audit) -> str:
    """Return the class that gives a finding its colour."""
    if fails_gate(finding, audit):
        return "deviated"
    if is_in_doubt(finding):
        return "inconclusive"
    return {"holds": "held", "accepted": "accepted", "breaks": "below-the-gate"}[outcome_of(finding)]


def _plots(finding: Finding) -> list[Plot]:
    if not (evidence := finding["evidence"]):
        return []
    began, seconds = evidence["began"], max(evidence["ended"] - evidence["began"], 0.001)
    return list(plots_of(evidence["availability"], lambda at: round(min(max((at - began) / seconds, 0), 1) * 100, 2)))
