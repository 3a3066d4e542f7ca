"""What the audit's HTML page says of a finding in several places, worked out once since templates are slow at it."""

from typing import NamedTuple

from chaoskube_faults._audit.findings import Finding, full_name_of, is_in_doubt, outcome_of, severity_of

from .grid import Grid
from .incidents import during
from .wording import cell_for, place_of, word_for


class Label(NamedTuple):
    anchor: str  # the id of its panel
    incident: str
    during: str
    full_name: str
    place: str
    word: str
    cell: str
    severity: str | None  # only if it breaks
    state: str
    tone: str  # the class that gives it its colour


def state_of(finding: Finding) -> str:
    """Return the severity of a finding that breaks, and else its outcome. The page filters by it."""
    outcome = outcome_of(finding)
    return severity_of(finding) if outcome == "breaks" else outcome


def labels_of(grid: Grid) -> list[dict[str, Label]]:
    """Return those of each row, by incident."""
    return [
        {incident: _label_of(finding, f"f{number}-{incident}") for incident, finding in row.cells.items()}
        for number, row in enumerate(grid.rows, 1)
    ]


def _label_of(finding: Finding, anchor: str) -> Label:
    state = state_of(finding)
    return Label(
        anchor=anchor,
        incident=finding["incident"],
        during=during([finding["incident"]]),
        full_name=full_name_of(finding),
        place=place_of(finding),
        word=word_for(finding),
        cell=cell_for(finding),
        severity=state if state == finding.get("severity") else None,
        state=state,
        tone="inconclusive" if is_in_doubt(finding) else state,
    )
