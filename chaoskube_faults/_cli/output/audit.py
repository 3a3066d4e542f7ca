"""An audit in the terminal: what to change, and then the table."""

from chaoskube_faults._audit.findings import Audit, Finding, breaks, disagrees, key_of, outcome_of
from chaoskube_faults._audit.reports import Grid, basis, grid_of, headline, sentences, word_for
from chaoskube_faults._inputs.phrases import listed

from .terminal import console, print_table, say

_SHOWN_ROWS, _SHOWN_CAUSES, _NAMED_ALIKE, _PROVED_ALIKE = 60, 12, 12, 3


def show(result: Audit) -> None:
    grid = grid_of(result)
    causes = _by_cause(grid)
    for findings in reversed(causes[:_SHOWN_CAUSES]):  # the worst ends up nearest to the table
        _explain(findings)
    cells = [
        [row.name, *(word_for(row.cells[name]) if name in row.cells else "-" for name in grid.incidents)]
        for row in grid.rows
    ]
    headings = [name.replace("-", "\n") if console.is_terminal else name for name in grid.incidents]
    print_table(["Workload", *headings], cells[:_SHOWN_ROWS])
    if len(cells) > _SHOWN_ROWS:
        say(f"These are the worst {_SHOWN_ROWS} of {len(cells)} workloads. --report-dir has all.", "dim")
    if len(causes) > _SHOWN_CAUSES:
        say(f"The first {_SHOWN_CAUSES} of {len(causes)} causes are explained. --report-dir has all.", "dim")
    say(f"\n{headline(result)}", "bold")
    say(" ".join(basis(result)))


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
    say(f"{first} {word_for(findings[0])} under {incidents}", "bold red" if breaks(findings[0]) else "bold yellow")
    for label, text in sentences(findings[0]):
        say(f"  {label}: {text}", "" if label.lower().endswith(("fix", "help")) else "dim")
    if others:
        say(f"  The same remedy: {listed(others, _NAMED_ALIKE)}")
    for name in others[:_PROVED_ALIKE]:
        if evidence := next(finding["evidence"] for finding in findings if key_of(finding)[0] == name):
            say(f"  Proved for {name}: {evidence['cause']}", "dim")
    say()
