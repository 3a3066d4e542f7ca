"""The audit's HTML page. It is one file that loads nothing, and its one script only adds the filters and some keys."""

import base64
import hashlib
import re
from collections import Counter
from importlib.resources import files
from typing import NamedTuple

from chaoskube_faults._audit.findings import (
    Audit,
    Evidence,
    Finding,
    NotJudged,
    environment_of,
    exit_code,
    full_name_of,
    not_judged_in,
    outcome_of,
    unaccepted_in,
)
from chaoskube_faults._incidents.scenarios import AUDITED
from chaoskube_faults._runs.reports.pages import render
from chaoskube_faults._runs.reports.plots import Plot, plots_of

from . import since_base, wording
from .dependencies import drawings_of
from .grid import grid_of
from .labels import labels_of, state_of
from .problems import problems_of

_STATES = ("high", "medium", "low", "inconclusive", "accepted", "holds")
_ROWS_WITHOUT_FILTERS = 5


class Choices(NamedTuple):
    """What the filters offer."""

    environments: list[str]
    namespaces: list[str]


def html_page_of(audit: Audit) -> str:
    grid, counts = grid_of(audit), Counter(map(state_of, audit["findings"]))
    rows = list(zip(grid.rows, labels_of(grid), strict=True))
    labels = {("".join(row.environments), row.name): of_row for row, of_row in rows}
    script = files(__package__).joinpath("templates/audit.js").read_text(encoding="utf-8")
    title, subtitle = _title_and_subtitle(audit)
    changes = list(since_base.sentences(audit))
    replayed = [finding for finding in audit["findings"] if finding["proved"] in ("held", "deviated")]
    values = {
        "title": title,
        "subtitle": subtitle,
        "changes": changes,
        "exit_code": exit_code(audit),
        "counts": {state: counts[state] for state in _STATES if counts[state]},
        "replayed": len(replayed),
        "used_placeholders": any("stand-in" in one["evidence"]["rests_on"] for one in replayed if one["evidence"]),
        "choices": _choices_in(audit) if len(grid.rows) > _ROWS_WITHOUT_FILTERS or grid.has_environments else None,
        "problems": list(problems_of(audit, labels)),
        "not_judged": wording.unaccepted_first(audit),
        "unaccepted": len(unaccepted_in(audit)),
        "basis": [sentence for sentence in wording.basis(audit) if sentence not in changes],
        "notes": audit["notes"],
        "grid": grid,
        "rows": rows,
        "descriptions": {name: AUDITED[name].description for name in grid.incidents if name in AUDITED},
        "drawings": list(drawings_of(audit)),
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "full_name_of": full_name_of,
        "place_of": wording.place_of,
        "plots": _plots,
        "sentences": wording.sentences,
        "why_not_judged": wording.why_not_judged,
    }
    return render("audit.html", values, __package__)


def _title_and_subtitle(audit: Audit) -> tuple[str, str]:
    """Cut the headline after the sentence that says whether anything breaks."""
    sentences = re.split(r"(?<=\.) ", wording.headline(audit))
    is_said_first = "base" not in audit and "breaks" in map(outcome_of, audit["findings"])
    cut = 1 if is_said_first else 2
    return " ".join(sentences[:cut]), " ".join(sentences[cut:])


def _choices_in(audit: Audit) -> Choices:
    entries: list[Finding | NotJudged] = [*audit["findings"], *not_judged_in(audit)]
    return Choices(
        environments=sorted({environment for entry in entries if (environment := environment_of(entry))}),
        namespaces=sorted({namespace for entry in entries if (namespace := entry["namespace"])}),
    )


def _plots(evidence: Evidence) -> list[Plot]:
    began, seconds = evidence["began"], max(evidence["ended"] - evidence["began"], 0.001)
    return list(plots_of(evidence["availability"], lambda at: round(min(max((at - began) / seconds, 0), 1) * 100, 2)))
