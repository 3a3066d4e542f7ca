"""The audit's table: a row for each workload, and a column for each incident."""

from collections import Counter
from typing import NamedTuple

from chaoskube_faults._audit.findings import OUTCOMES, Audit, Finding, key_of, outcome_of
from chaoskube_faults._incidents.scenarios import AUDITED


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
