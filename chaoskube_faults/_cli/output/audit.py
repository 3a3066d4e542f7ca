"""An audit in the terminal: what to change, and then the table."""

from chaoskube_faults._audit.findings import Audit
from chaoskube_faults._audit.reports.digest import Digest
from chaoskube_faults._audit.reports.wording import basis, headline
from chaoskube_faults._inputs.printing import one_line

from .terminal import console, print_table, say

_SHOWN_REASONS, _SHOWN_NOTES = 15, 12


def show(result: Audit) -> None:
    digest = Digest(result)
    _show_causes(digest)
    if digest.grid.rows:
        _show_table(digest)
    _show_not_judged(digest)
    _line(headline(result), "bold")
    for text in filter(None, [*basis(result), *digest.notes(_SHOWN_NOTES)]):
        _line(text)
    if cause := digest.first_cause:
        _line(f"To read more about a cause, give its id to explain, as in: chaoskube-faults explain {cause}", "dim")


def _line(text: str = "", style: str = "") -> None:
    """Print one line, whatever line breaks a name or a reason holds."""
    say(one_line(text), style)


def _show_causes(digest: Digest) -> None:
    for explanation in digest.explanations:
        _line(explanation.title, "bold red" if explanation.breaks else "bold yellow")
        for label, text in explanation.lines:
            _line(f"  {label}: {text}", "" if label.startswith(("Fix", "What would help", "Helm values")) else "dim")
        _line()
    if digest.other_causes:
        _line("More causes (to see their details and fixes, add --json or --report-dir DIR):", "bold")
        for causes, title in digest.other_causes:
            _line(f"  {causes}: {title}")
        _line()
    if minor := digest.minor():
        _line(minor, "dim")
        _line()


def _show_table(digest: Digest) -> None:
    grid = digest.grid
    cells = [
        [
            row.name,
            *([digest.environments(row.environments) or "-"] if grid.has_environments else []),
            *(digest.cell_for(row.cells[name]) if name in row.cells else "-" for name in grid.incidents),
        ]
        for row in grid.rows
    ]
    headings = [name.replace("-", "\n") if console.is_terminal else name for name in grid.incidents]
    print_table(["Workload", *(["Environment"] if grid.has_environments else []), *headings], cells)
    _line(digest.legend('"-"'), "dim")
    if more := digest.more_rows:
        _line(f"The table shows the workloads that fare worst. To see the other {more}, add --report-dir DIR.", "dim")
    _line()


def _show_not_judged(digest: Digest) -> None:
    if not (reasons := digest.not_judged()):
        return
    _line("Not judged (the audit could not tell whether these survive an incident):", "bold")
    for names, place, why, is_accepted, _ in reasons[:_SHOWN_REASONS]:
        _line(f"  {names}{f' ({place})' if place else ''}: {why}", "dim" if is_accepted else "yellow")
    if others := [entry for omitted in reasons[_SHOWN_REASONS:] for entry in omitted.entries]:
        _line(f"  For other reasons, which --json and --report-dir DIR show: {digest.omissions(others)}")
    _line()
