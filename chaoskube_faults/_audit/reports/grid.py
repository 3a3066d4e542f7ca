"""The audit's table: a row for each workload, and a column for each incident."""

from collections import Counter
from typing import NamedTuple

from chaoskube_faults._audit.findings import OUTCOMES, Audit, Finding, outcome_of, workload_of
from chaoskube_faults._incidents.scenarios import AUDITED

from .wording import word_for


class Row(NamedTuple):
    name: str
    environments: list[str]  # empty if the input has only one
    cells: dict[str, Finding]  # by incident


class Grid(NamedTuple):
    incidents: list[str]
    rows: list[Row]  # the worst first

    @property
    def has_environments(self) -> bool:
        return any(row.environments for row in self.rows)


def grid_of(audit: Audit) -> Grid:
    """Return the table with a row for each workload of each environment."""
    rows: dict[tuple[str, str], Row] = {}
    for finding in audit["findings"]:
        environment, name = key = workload_of(finding)
        rows.setdefault(key, Row(name, [environment] if environment else [], {})).cells[finding["incident"]] = finding

    def badness(row: Row) -> list[int]:
        counts = Counter(map(outcome_of, row.cells.values()))
        return [-counts[outcome] for outcome in OUTCOMES[:-1]]

    present = dict.fromkeys(finding["incident"] for finding in audit["findings"])
    return Grid([name for name in {**AUDITED, **present} if name in present], sorted(rows.values(), key=badness))


def with_shared_rows(grid: Grid) -> Grid:
    """Join the rows of a workload that fares alike in several environments, where its namespace may differ."""

    def title_of(row: Row) -> str:
        return row.name.partition("/")[2]

    uses = Counter((*row.environments, title_of(row)) for row in grid.rows)
    alike: dict[tuple[object, ...], list[Row]] = {}
    for row in grid.rows:
        name = title_of(row) if row.environments and uses[*row.environments, title_of(row)] == 1 else row.name
        cells = ((incident, word_for(found), *found.get("causes", ())) for incident, found in row.cells.items())
        alike.setdefault((name, bool(row.environments), *cells), []).append(row)
    joined = [
        Row(
            rows[0].name if len({row.name for row in rows}) == 1 else title_of(rows[0]),
            [environment for row in rows for environment in row.environments],
            rows[0].cells,
        )
        for rows in alike.values()
    ]
    return Grid(grid.incidents, joined)
