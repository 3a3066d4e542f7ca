"""Shortens an audit for the terminal and the pull-request summary, to a screen or two. No cause is lost."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import PurePath
from typing import NamedTuple

from chaoskube_faults._audit.findings import (
    Audit,
    Finding,
    NotJudged,
    breaks,
    disagrees,
    environment_of,
    full_name_of,
    name_of,
    not_judged_in,
    outcome_of,
    workload_of,
)
from chaoskube_faults._audit.fleet import SKIPPED
from chaoskube_faults._inputs.phrases import counted, listed

from .grid import Grid, Row, grid_of, name_for, shared_names, with_shared_rows
from .incidents import during
from .tasks import Task, grouped, is_minor, remedy_of, tasks_of
from .wording import (
    ADVICE,
    ASSUMES,
    COST,
    TO_APPLY,
    cell_for,
    how_it_was_tried,
    place_of,
    remedy_in_words,
    sentences,
    unaccepted_first,
    verdict_for,
    why_not_judged,
)

_NAMED, _NAMED_BRIEFLY, _NAMED_ENVIRONMENTS, _NAMED_PLACES, _NAMED_SKIPPED = 12, 4, 4, 3, 3
_NAMED_IN_A_LIST, _PROOFS, _OTHER_REMEDIES, _ROWS = 2, 3, 2, 12
_EXPLAINED_LINES, _LINE = 60, 120  # a screen's height and width
_NOT_WORTH_HIDING = 6  # lines of notes
_OTHER_FIXES = "Some of these workloads need a different fix. To see each one, add --json or --report-dir DIR."
_HAS_MORE = "also breaks for another reason"
_CELLS = {
    "holds": '"holds" means that the workload gets through it',
    "breaks": '"breaks" that it does not',
    "low": '"low" that it breaks with low severity',
    "accepted": '"accepted" that you have accepted the finding',
}


class Explanation(NamedTuple):
    title: str
    breaks: bool
    lines: list[tuple[str, str]]  # each a label and a text


class Omitted(NamedTuple):
    """All that was not judged for one reason."""

    names: str
    place: str  # empty if there are several, or if the name says it
    why: str
    is_accepted: bool
    entries: list[NotJudged]


class Digest:
    def __init__(self, audit: Audit) -> None:
        self._audit = audit
        entries: list[Finding | NotJudged] = [*audit["findings"], *not_judged_in(audit)]
        self._shared_names = shared_names(audit)
        self._short_names = _short_names({environment for entry in entries if (environment := environment_of(entry))})
        self._minor = [finding for finding in audit["findings"] if is_minor(finding, audit)]
        whole = with_shared_rows(grid_of(audit), self._shared_names)
        rows = [row for row in whole.rows if not self._has_only_minor_breaks(row)]
        self.grid, self.more_rows = Grid(whole.incidents, rows[:_ROWS]), len(rows[_ROWS:])
        self.explanations: list[Explanation] = []  # the worst first, until they fill a screen
        tasks, lines = tasks_of(audit), 0
        explained = (one for task in tasks for one in task.findings if outcome_of(one) == "breaks")
        new = (
            cause for one in explained for cause in one.get("causes", ()) if cause not in one.get("known_causes", ())
        )
        self.first_cause = next(new, None)
        while tasks:
            explanation = self._explain(tasks[0])
            lines += 3 + sum(1 + len(label + text) // _LINE for label, text in explanation.lines)
            if self.explanations and lines > _EXPLAINED_LINES:
                break
            self.explanations.append(explanation)
            del tasks[0]
        self.other_causes = [(", ".join(task.causes), self._title(task, _NAMED_IN_A_LIST)) for task in tasks]

    def cell_for(self, finding: Finding) -> str:
        return "low" if is_minor(finding, self._audit) else cell_for(finding)

    def minor(self) -> str:
        """Return the one line on all findings of low severity. It is empty if there are none."""
        if not self._minor:
            return ""
        return (
            f"{counted(len(self._minor), 'finding')} of low severity, where only background work or metrics would be "
            f"delayed, {'is' if len(self._minor) == 1 else 'are'} not explained here: {self._workloads(self._minor)}. "
            "To see the causes and fixes, add --fail-on low."
        )

    def legend(self, empty: str) -> str:
        """Explain the words that the table uses. `empty` names a cell without a finding."""
        rows = self.grid.rows
        used = {self.cell_for(finding).rstrip("~?*") for row in rows for finding in row.cells.values()}
        meanings = [text for word, text in _CELLS.items() if word in {"holds", "breaks", *used}]
        if any(len(row.cells) < len(self.grid.incidents) for row in rows):
            meanings.append(f"{empty} that the incident does not apply")
        return f"Each column is an incident: {', '.join(meanings[:-1])}, and {meanings[-1]}."

    def not_judged(self) -> list[Omitted]:
        """Return what was not judged, by reason, starting with what keeps the audit from passing."""
        omitted = []
        for why, entries in grouped(unaccepted_first(self._audit), why_not_judged).items():
            places = set(map(place_of, entries))
            place = places.pop() if len(places) == 1 and places != {entries[0]["name"]} else ""
            omitted.append(Omitted(self.omissions(entries), place, why, bool(entries[0]["accepted"]), entries))
        return omitted

    def notes(self, most: int) -> list[str]:
        """Return the first notes, and count the others. Those on skipped files come last, since there may be many."""
        skipped = [note for note in self._audit["notes"] if note.startswith(SKIPPED)]
        others = [note for note in self._audit["notes"] if not note.startswith(SKIPPED)]
        shown = [*others[:most], *skipped[:_NAMED_SKIPPED]]
        rest = [*others[most:], *skipped[_NAMED_SKIPPED:]]
        if sum(1 + len(note) // _LINE for note in rest) <= _NOT_WORTH_HIDING:
            return [*others, *skipped]
        return [*shown, f"To see {counted(len(rest), 'more note')}, add --json or --report-dir DIR."]

    def environments(self, paths: Iterable[str]) -> str:
        return listed([self._short_names[path] for path in sorted(set(paths)) if path], _NAMED_ENVIRONMENTS)

    def omissions(self, entries: Sequence[NotJudged]) -> str:
        """Name each object or path once, with its environments."""
        return listed([self._placed(name, alike) for name, alike in grouped(entries, name_of).items()], _NAMED)

    def _has_only_minor_breaks(self, row: Row) -> bool:
        notable = [one for one in row.cells.values() if outcome_of(one) != "holds" or disagrees(one)]
        return bool(notable) and all(is_minor(finding, self._audit) for finding in notable)

    def _workloads(self, findings: Sequence[Finding], most: int = _NAMED_BRIEFLY) -> str:
        """Name each workload once, with its environments."""
        return listed([self._placed(name_for(alike), alike) for alike in self._by_workload(findings)], most)

    def _by_workload(self, findings: Sequence[Finding]) -> list[list[Finding]]:
        return list(grouped(findings, lambda finding: self._shared_names[workload_of(finding)]).values())

    def _placed(self, name: str, entries: Sequence[Finding | NotJudged]) -> str:
        inside = self.environments(map(environment_of, entries))
        return f"{name} (in {inside})" if inside else name

    def _title(self, task: Task, most: int = _NAMED_BRIEFLY) -> str:
        """Say which workloads it touches, under which incidents, and how badly at the worst."""
        first, incidents = task.findings[0], {finding["incident"] for finding in task.findings}
        word = verdict_for(first, plural=len(self._by_workload(task.findings)) > 1)
        when = during(name for name in self.grid.incidents if name in incidents)
        severity = first.get("severity") if outcome_of(first) == "breaks" else None
        remarks = [f"{severity} severity"] if severity else []
        if disagrees(first):
            remarks.append("seen in a replay, against the prediction")
        elif first["proved"] == "inconclusive" and breaks(first):
            remarks.append("predicted, and not confirmed by its replay")
        return f"{self._workloads(task.findings, most)} {word} {when}" + (f" ({'; '.join(remarks)})" if remarks else "")

    def _for_whom(self, findings: Sequence[Finding]) -> str:
        """Name the workload that a remedy is written for, and then those that need the same."""
        first, *others = self._by_workload(findings)
        rest = [finding for alike in others for finding in alike]
        named = self._workloads(first) + (f", which {_HAS_MORE}" if _has_untold_causes(first[0]) else "")
        return named + (f" (and likewise for {self._workloads(rest, _NAMED_IN_A_LIST)})" if rest else "")

    def _explain(self, task: Task) -> Explanation:
        """Explain it on its worst workload, and add what differs for the others. An assumption is told once."""
        first, (alike, *unlike) = task.findings[0], grouped(task.findings, remedy_of).values()
        example = [finding for finding in alike if workload_of(finding) == workload_of(first)]
        others = [own[0] for own in grouped(task.findings, workload_of).values()][1:]
        told = {line for earlier in self.explanations for line in earlier.lines}
        has_several = len(self._by_workload(task.findings)) > 1
        lines = [
            ("Example", f"The details below are for {name_for(example)}." if has_several else ""),
            *(
                (f"{label} (it {_HAS_MORE})" if label == ADVICE and _has_untold_causes(first) else label, text)
                for label, text in sentences(*example, whose=name_for(example) if has_several else "")
                if label != ASSUMES or (label, text) not in told
            ),
            ("Defined in", listed(list(dict.fromkeys(filter(None, map(place_of, example)))), _NAMED_PLACES)),
            *(
                (f"{how_it_was_tried(finding)}, for {full_name_of(finding)}", evidence["cause"])
                for finding in others[:_PROOFS]
                if (evidence := finding["evidence"])
            ),
            *(
                (f"{label}{',' if ' for ' in label else ''} for {self._for_whom(findings)}", text)
                for findings in unlike[:_OTHER_REMEDIES]
                for label, text in remedy_in_words(findings[0])
                if label not in (COST, TO_APPLY)
            ),
            ("Other workloads", _OTHER_FIXES if unlike[_OTHER_REMEDIES:] else ""),
        ]
        return Explanation(self._title(task), breaks(first), [(label, text) for label, text in lines if text])


def _has_untold_causes(finding: Finding) -> bool:
    """Tell whether a task kept only some of its causes. Its remedy is for all, and so may be about another."""
    return finding["reason"] != " ".join(finding.get("reasons") or [finding["reason"]])


def _short_names(environments: set[str]) -> dict[str, str]:
    """Call each environment by the last part of its path, unless another ends alike."""
    endings = {path: PurePath(path).name or path for path in environments}
    uses = Counter(endings.values())
    return {path: ending if uses[ending] == 1 else path for path, ending in endings.items()}
