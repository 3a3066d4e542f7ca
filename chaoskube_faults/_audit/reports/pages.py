"""The audit's HTML page, and its Markdown summary for a pull request."""

from chaoskube_faults._audit.findings import Audit, outcome_of
from chaoskube_faults._runs.reports.pages import render

from . import wording
from .digest import Digest
from .html_page import html_page_of


def pages_of(audit: Audit) -> dict[str, str]:
    """Return the text of each page by its file name."""
    values = {
        "digest": Digest(audit),
        "headline": wording.headline(audit),
        "basis": wording.basis(audit),
        "not_judged": wording.unaccepted_first(audit),
        "outcome_of": outcome_of,
    }
    return {"summary.md": render("audit.md", values, __package__), "report.html": html_page_of(audit)}
