"""An audit in the terminal: what to change, and then the table."""

from chaoskube_faults._audit.findings import Audit, Finding, breaks, disagrees, key_of, name_of, outcome_of
from chaoskube_faults._audit.reports.grid import Grid, grid_of
from chaoskube_faults._audit.reports.wording import (
    basis,
    headline,
    place_of,
    sentences,
    unaccepted_first,
    why_not_judged,
    word_for,
)
from chaoskube_faults._inputs.phrases import listed
from chaoskube_faults._inputs.printing import one_line

from .terminal import console, print_table, say

_SHOWN_ROWS, _SHOWN_CAUSES, _NAMED_ALIKE, _PROVED_ALIKE = 60, 12, 12, 3


def show(result: Audit) -> None:
    grid = grid_of(result)
    causes = _by_cause(grid)
    for findings in reversed(causes[:_SHOWN_CAUSES]):  # the worst ends up nearest to the table
        _explain(findings)
    if grid.rows:
        _show_table(grid, len(causes))
    _show_not_judged(result)
    _line(headline(result), "bold")
    for text in filter(None, [" ".join(basis(result)), *result["notes"]]):
        _line(text)


def _line(text: str = "", style: str = "") -> None:
    """Print one line, whatever line breaks a name or a reason holds."""
    say(one_line(text), style)


def _show_not_judged(result: Audit) -> None:
    if not (entries := unaccepted_first(result)):
        return
    _line("Not judged:", "bold")
    for entry in entries:
        place = f" ({place_of(entry)})" if place_of(entry) not in ("", entry["name"]) else ""
        _line(f"  {name_of(entry)}{place}: {why_not_judged(entry)}", "dim" if entry["accepted"] else "yellow")
    _line()


def _show_table(grid: Grid, causes: int) -> None:
    cells = [
        [row.name, *(word_for(row.cells[name]) if name in row.cells else "-" for name in grid.incidents)]
        for row in grid.rows
    ]
    headings = [name.replace("-", "\n") if console.is_terminal else name for name in grid.incidents]
    print_table(["Workload", *headings], cells[:_SHOWN_ROWS])
    if len(cells) > _SHOWN_ROWS:
        _line(f"These are the worst {_SHOWN_ROWS} of {len(cells)} workloads. --report-dir has all.", "dim")
    if causes > _SHOWN_CAUSES:
        _line(f"The first {_SHOWN_CAUSES} of {causes} causes are explained. --report-dir has all.", "dim")
    _line()


def _by_cause(grid: Grid) -> list[list[Finding]]:
    """Findings with one remedy are told once, however many workloads have them."""
    alike: dict[tuple[object, ...], list[Finding]] = {}
    for row in grid.rows:
        own: dict[tuple[object, ...], list[Finding]] = {}
        for finding in row.cells.values():
            if outcome_of(finding) in ("breaks", "inconclusive") or disagrees(finding):
                own.setdefault((word_for(finding), *_remedy_of(finding)), []).append(finding)
        for key, findings in own.items():
            alike.setdefault((*key, *(found["incident"] for found in findings)), []).extend(findings)
    return list(alike.values())


def _remedy_of(finding: Finding) -> tuple[object, ...]:
    """A finding that is in doubt stands alone."""
    fix = finding["fix"]
    if finding["proved"] == "inconclusive" or disagrees(finding) or (fix and fix["doubt"]):
        return key_of(finding)
    return (fix["summary"], fix["verified"]) if fix else (finding["advice"],)


def _explain(findings: list[Finding]) -> None:
    first, *others = dict.fromkeys(key_of(finding)[0] for finding in findings)
    incidents = ", ".join(dict.fromkeys(finding["incident"] for finding in findings))
    _line(f"{first} {word_for(findings[0])} under {incidents}", "bold red" if breaks(findings[0]) else "bold yellow")
    for label, text in sentences(findings[0]):
        _line(f"  {label}: {text}", "" if label.lower().endswith(("fix", "help")) else "dim")
    if others:
        _line(f"  The same remedy: {listed(others, _NAMED_ALIKE)}")
    for name in others[:_PROVED_ALIKE]:
        if evidence := next(finding["evidence"] for finding in findings if key_of(finding)[0] == name):
            _line(f"  Proved for {name}: {evidence['cause']}", "dim")
    _line()
