"""The audit's table: a row for each workload, and a column for each incident."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from chaoskube_faults._audit.findings import Audit, Finding, key_of, outcome_of, severity_of, workload_of
from chaoskube_faults._incidents.audited import AUDITED_NAMES

from .wording import cell_for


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
        kinds = (severity_of(one) if outcome_of(one) == "breaks" else outcome_of(one) for one in row.cells.values())
        counts = Counter[str](kinds)
        return [-counts[kind] for kind in ("high", "medium", "inconclusive", "low", "accepted")]

    present = dict.fromkeys(finding["incident"] for finding in audit["findings"])
    incidents = [name for name in dict.fromkeys([*AUDITED_NAMES, *present]) if name in present]
    return Grid(incidents, sorted(rows.values(), key=badness))


def shared_names(audit: Audit) -> dict[tuple[str, str], str]:
    """Return for each workload the name by which it is recognised in other environments.

    Overlays often differ in their namespace, so that is left out, unless it tells two workloads of one apart.
    """
    titles = {workload_of(finding): finding["workload"] for finding in audit["findings"]}
    uses = Counter((environment, title) for (environment, _), title in titles.items())
    return {
        (environment, name): title if environment and uses[environment, title] == 1 else name
        for (environment, name), title in titles.items()
    }


def name_for(findings: Sequence[Finding]) -> str:
    """Name one workload of several environments, with its namespace if that is the same in all."""
    is_same = len({finding["namespace"] for finding in findings}) == 1
    return key_of(findings[0])[0] if is_same else findings[0]["workload"]


def with_shared_rows(grid: Grid, names: Mapping[tuple[str, str], str]) -> Grid:
    """Join the rows of a workload that fares alike in several environments."""
    alike: dict[tuple[object, ...], list[Row]] = {}
    for row in grid.rows:
        cells = ((name, cell_for(one), severity_of(one), *one.get("causes", ())) for name, one in row.cells.items())
        alike.setdefault((names["".join(row.environments), row.name], bool(row.environments), *cells), []).append(row)
    joined = [
        Row(
            name_for([finding for row in rows for finding in row.cells.values()]),
            [environment for row in rows for environment in row.environments],
            rows[0].cells,
        )
        for rows in alike.values()
    ]
    return Grid(grid.incidents, joined)
